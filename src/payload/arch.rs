//! The architectures, and how an ELF header tells them apart.

use object::elf;

#[derive(Debug, PartialEq, Eq)]
pub struct Architecture {
    pub name: &'static str,
    /// The name of its multiarch folder.
    pub triplet: &'static str,
    machine: elf::Machine,
    bits: u8,
    little_endian: bool,
    /// The relocation by which a program takes over a library's variable.
    pub copy_relocation: u32,
}

const fn row(
    name: &'static str,
    triplet: &'static str,
    machine: elf::Machine,
    bits: u8,
    little_endian: bool,
    copy_relocation: u32,
) -> Architecture {
    Architecture { name, triplet, machine, bits, little_endian, copy_relocation }
}

static ALL: [Architecture; 14] = [
    row("amd64", "x86_64-linux-gnu", elf::EM_X86_64, 64, true, 5),
    row("x32", "x86_64-linux-gnux32", elf::EM_X86_64, 32, true, 5),
    row("i386", "i386-linux-gnu", elf::EM_386, 32, true, 5),
    row("arm64", "aarch64-linux-gnu", elf::EM_AARCH64, 64, true, 1024),
    row("armhf", "arm-linux-gnueabihf", elf::EM_ARM, 32, true, 20),
    row("armel", "arm-linux-gnueabi", elf::EM_ARM, 32, true, 20),
    row("ppc64el", "powerpc64le-linux-gnu", elf::EM_PPC64, 64, true, 19),
    row("ppc64", "powerpc64-linux-gnu", elf::EM_PPC64, 64, false, 19),
    row("powerpc", "powerpc-linux-gnu", elf::EM_PPC, 32, false, 19),
    row("s390x", "s390x-linux-gnu", elf::EM_S390, 64, false, 9),
    row("riscv64", "riscv64-linux-gnu", elf::EM_RISCV, 64, true, 4),
    row("loong64", "loongarch64-linux-gnu", elf::EM_LOONGARCH, 64, true, 4),
    row("mips64el", "mips64el-linux-gnuabi64", elf::EM_MIPS, 64, true, 126),
    row("mipsel", "mipsel-linux-gnu", elf::EM_MIPS, 32, true, 126),
];

const HOST_MACHINE: elf::Machine = cfg_select! {
    target_arch = "x86_64" => elf::EM_X86_64,
    target_arch = "x86" => elf::EM_386,
    target_arch = "aarch64" => elf::EM_AARCH64,
    target_arch = "arm" => elf::EM_ARM,
    target_arch = "powerpc64" => elf::EM_PPC64,
    target_arch = "powerpc" => elf::EM_PPC,
    target_arch = "s390x" => elf::EM_S390,
    target_arch = "riscv64" => elf::EM_RISCV,
    target_arch = "loongarch64" => elf::EM_LOONGARCH,
    any(target_arch = "mips", target_arch = "mips64") => elf::EM_MIPS,
};

impl Architecture {
    /// `None` for code that no Debian system runs itself, such as a GPU's.
    pub fn of(
        machine: elf::Machine,
        bits: u8,
        little_endian: bool,
        soft_float: bool,
    ) -> Option<&'static Self> {
        ALL.iter().find(|row| {
            (row.machine, row.bits, row.little_endian) == (machine, bits, little_endian)
                && !(soft_float && row.name == "armhf")
        })
    }

    pub fn host() -> &'static Self {
        let (little_endian, soft_float) =
            (cfg!(target_endian = "little"), cfg!(target_abi = "eabi"));
        Self::of(HOST_MACHINE, usize::BITS as u8, little_endian, soft_float)
            .expect("debwright is built for one of Debian's architectures")
    }

    /// The one whose multiarch folder has this name.
    pub fn of_folder(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|row| row.triplet == name)
    }

    /// The one that a cross compiler is named after, as in `ccache aarch64-linux-gnu-gcc -O2`.
    pub fn of_compiler(command: &str) -> Option<&'static Self> {
        let mut names = command.split_whitespace().filter_map(|word| word.rsplit('/').next());
        names.find_map(|name| {
            ALL.iter().find(|row| name.starts_with(&format!("{}-", row.tool_prefix())))
        })
    }

    /// What the names of its cross tools begin with.
    pub fn tool_prefix(&self) -> String {
        self.triplet.replace("i386", "i686")
    }
}
