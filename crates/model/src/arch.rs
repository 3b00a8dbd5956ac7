//! Debian's architectures, and how to recognise each from an ELF header.

use object::elf;

/// A Debian architecture, with the names and ELF values that identify it.
#[derive(Debug, PartialEq, Eq)]
pub struct Architecture {
    /// Debian's name, such as `arm64`.
    pub name: &'static str,
    /// The name of the multiarch directory, such as `aarch64-linux-gnu`.
    pub triplet: &'static str,
    machine: elf::Machine,
    bits: u8,
    little_endian: bool,
    /// The type of the relocation with which a program copies a library's variable into itself.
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
    /// Finds the architecture for the values of an ELF header. Returns `None` for code that no
    /// Debian system runs itself, such as GPU code.
    pub fn of(
        machine: elf::Machine,
        bits: u8,
        little_endian: bool,
        flags: u32,
    ) -> Option<&'static Self> {
        let soft_float = flags & elf::EF_ARM_ABI_FLOAT_SOFT != 0;
        ALL.iter().find(|arch| {
            (arch.machine, arch.bits, arch.little_endian) == (machine, bits, little_endian)
                && !(soft_float && arch.name == "armhf")
        })
    }

    pub fn all() -> impl Iterator<Item = &'static Self> {
        ALL.iter()
    }

    /// Finds an architecture by its Debian name, in any letter case.
    pub fn named(name: &str) -> Result<&'static Self, String> {
        ALL.iter().find(|arch| arch.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let names = ALL.each_ref().map(|arch| arch.name).join(", ");
            format!("{name:?} is not a known architecture; Debian's names are: {names}")
        })
    }

    /// The architecture that debwright itself was compiled for.
    pub fn host() -> &'static Self {
        let little_endian = cfg!(target_endian = "little");
        let flags = if cfg!(target_abi = "eabi") { elf::EF_ARM_ABI_FLOAT_SOFT } else { 0 };
        Self::of(HOST_MACHINE, usize::BITS as u8, little_endian, flags)
            .expect("debwright is built for one of Debian's architectures")
    }

    /// Finds the architecture whose multiarch directory has this name.
    pub fn of_directory(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|arch| arch.triplet == name)
    }

    /// Finds the architecture that a cross compiler is named after, as in
    /// `ccache aarch64-linux-gnu-gcc -O2`.
    pub fn of_compiler(command: &str) -> Option<&'static Self> {
        let mut names = command.split_whitespace().filter_map(|word| word.rsplit('/').next());
        names.find_map(|name| {
            ALL.iter().find(|arch| name.starts_with(&format!("{}-", arch.tool_prefix())))
        })
    }

    /// The processor's name in `uname -m` and in CMake.
    pub fn processor(&self) -> &'static str {
        match self.name {
            "i386" => "i686",
            "ppc64el" => "ppc64le",
            "ppc64" => "ppc64",
            "powerpc" => "ppc",
            _ => self.triplet.split('-').next().unwrap_or(self.name),
        }
    }

    /// The suffix of the emulator's name, such as the `aarch64` of `qemu-aarch64`.
    pub fn qemu(&self) -> &'static str {
        if self.name == "i386" { self.name } else { self.processor() }
    }

    pub fn is_little_endian(&self) -> bool {
        self.little_endian
    }

    /// Returns the first bytes of this architecture's programs, and a mask of the bits that are the
    /// same in all of them. binfmt_misc recognises programs by this pair.
    pub fn magic_and_mask(&self) -> ([u8; 20], [u8; 20]) {
        let ordered = |value: u16| {
            if self.little_endian { value.to_le_bytes() } else { value.to_be_bytes() }
        };
        let class = self.bits / 32;
        let order = if self.little_endian { 1 } else { 2 };

        let mut magic = [0; 20];
        let mut mask = [0xff; 20];
        magic[..7].copy_from_slice(&[0x7f, b'E', b'L', b'F', class, order, 1]);
        mask[7..16].fill(0);
        // The file type is ET_EXEC (2), or ET_DYN (3) for a position-independent program.
        magic[16..18].copy_from_slice(&ordered(2));
        mask[16..18].copy_from_slice(&ordered(!1));
        magic[18..].copy_from_slice(&ordered(self.machine.0));
        (magic, mask)
    }

    /// The prefix of the cross tools' names, such as the `i686-linux-gnu` of `i686-linux-gnu-gcc`.
    pub fn tool_prefix(&self) -> String {
        self.triplet.replace("i386", "i686")
    }
}
