//! Prints the fixtures' signing key, for `tests/released/pin`.

mod key;

fn main() {
    print!("{}", key::armoured());
}
