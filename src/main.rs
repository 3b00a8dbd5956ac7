fn main() -> std::process::ExitCode {
    debwright::main()
}
