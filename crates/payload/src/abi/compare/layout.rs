//! Derives what debug info does not state about a type: its alignment, the length of its virtual
//! table, and how functions pass it.

use debwright_model::Architecture;

use crate::abi::corpus::{Corpus, MemberKind, Number, Record, Shape, Type, TypeId};

/// The largest type that x86-64 passes in ordinary registers, in bytes.
const MAX_REGISTER_BYTES: u64 = 16;

/// The derived properties of one type.
#[derive(Clone, Copy, Default)]
pub(super) struct Layout {
    /// The type without its typedefs and qualifiers.
    pub underlying: TypeId,
    pub is_const: bool,
    /// `None` if a part of the type is only declared.
    pub alignment: Option<Alignment>,
    /// Whether it is a class that takes no space as a base.
    pub is_empty: bool,
    pub is_polymorphic: bool,
    pub has_virtual_destructor: bool,
    /// The number of functions in the virtual table, or `None` if a base is only declared.
    pub slots: Option<u64>,
    is_nontrivial: bool,
    /// A bit for each of the first 16 bytes that belongs to an integer or a pointer.
    integer_bytes: u16,
    contents: Contents,
}

#[derive(Clone, Copy)]
pub(super) struct Alignment {
    pub bytes: u64,
    /// Whether the source code requests it.
    is_requested: bool,
}

/// Whether all numbers in a type are floating-point numbers of one size.
#[derive(Clone, Copy, Default, PartialEq)]
enum Contents {
    #[default]
    Nothing,
    Floats {
        bits: u64,
    },
    Mixed,
}

/// How functions pass and return a structure.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Passing {
    Pointer,
    /// The ordinary way for its size.
    Plain,
    /// On x86-64, whether each half of the structure goes into a floating-point register.
    Halves([bool; 2]),
    FloatRegisters,
}

impl Alignment {
    /// Whether programs can notice the difference. Processors tolerate a word that is misaligned,
    /// so the alignment that a new member brings with it matters only beyond that.
    pub(super) fn differs_from(self, other: Self) -> bool {
        self.bytes != other.bytes
            && (self.is_requested || other.is_requested || self.bytes.max(other.bytes) > 8)
    }

    fn natural(bits: u64) -> Self {
        Self { bytes: (bits / 8).max(1), is_requested: false }
    }

    fn requested(self, bytes: Option<u64>) -> Self {
        match bytes {
            Some(bytes) if bytes != self.bytes => Self { bytes, is_requested: true },
            _ => self,
        }
    }
}

impl Contents {
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, only) | (only, Self::Nothing) => only,
            _ if self == other => self,
            _ => Self::Mixed,
        }
    }
}

impl Passing {
    pub(super) fn text(self) -> &'static str {
        match self {
            Self::Pointer => "through a pointer, since it is not trivial to copy or destroy",
            Self::Plain => "as plain data",
            Self::Halves([true, false]) => "in a floating-point register and an integer register",
            Self::Halves([false, true]) => "in an integer register and a floating-point register",
            Self::Halves(_) | Self::FloatRegisters => "in floating-point registers",
        }
    }
}

impl Layout {
    /// Returns how a structure of this size is passed. Architectures other than x86-64 get the
    /// rule of AArch64, which ARM and POWER share.
    pub(super) fn passing(&self, bits: u64, architecture: Option<&Architecture>) -> Passing {
        if self.is_nontrivial {
            return Passing::Pointer;
        }
        if architecture.is_some_and(|architecture| architecture.name == "amd64") {
            let [low, high] = self.integer_bytes.to_le_bytes();
            let halves = [low == 0, if bits > 64 { high == 0 } else { low == 0 }];
            let has_floats = self.contents != Contents::Nothing && halves != [false; 2];
            let fits = bits <= 8 * MAX_REGISTER_BYTES;
            return if has_floats && fits { Passing::Halves(halves) } else { Passing::Plain };
        }
        match self.contents {
            Contents::Floats { bits: each } if bits <= each.saturating_mul(4) => {
                Passing::FloatRegisters
            }
            _ => Passing::Plain,
        }
    }
}

/// Returns the layout of each type in the corpus.
pub(super) fn of_all(corpus: &Corpus) -> Vec<Layout> {
    let mut layouts: Vec<_> =
        (0..corpus.types.len()).map(|id| Layout { underlying: id, ..Layout::default() }).collect();
    for id in corpus.innermost_first() {
        let defined = &corpus.types[id];
        let mut layout = of_type(corpus, defined, id, &layouts);
        layout.alignment = layout.alignment.map(|natural| natural.requested(defined.alignment));
        layouts[id] = layout;
    }
    layouts
}

fn of_type(corpus: &Corpus, defined: &Type, id: TypeId, layouts: &[Layout]) -> Layout {
    let bits = defined.bits;
    let blank = Layout { underlying: id, slots: Some(0), ..Layout::default() };
    let floats = |each| Layout {
        alignment: Some(Alignment::natural(each)),
        contents: Contents::Floats { bits: each },
        ..blank
    };
    let integer = |aligned_bits| Layout {
        alignment: Some(Alignment::natural(aligned_bits)),
        integer_bytes: byte_mask(0, bits),
        contents: Contents::Mixed,
        ..blank
    };
    match &defined.shape {
        Shape::Alias(target) => layouts[*target],
        Shape::Const(target) => Layout { is_const: true, ..layouts[*target] },
        Shape::Number(Number::Float | Number::OtherFloat) => floats(bits),
        Shape::Number(Number::Complex) => floats(bits / 2),
        Shape::Number(_) | Shape::Enum(_) => integer(bits),
        Shape::Pointer(_) => integer(bits.min(64)),
        Shape::Array(array) if array.is_vector => floats(bits),
        Shape::Array(array) => {
            let element = layouts[array.element];
            let stride = corpus.types[array.element].bits.max(8);
            let offsets = (0..MAX_REGISTER_BYTES).map(|index| index.saturating_mul(stride));
            let masks = offsets
                .filter(|offset| *offset < bits)
                .map(|offset| shifted(element.integer_bytes, offset));
            Layout {
                is_const: element.is_const,
                alignment: element.alignment,
                is_nontrivial: element.is_nontrivial,
                integer_bytes: masks.fold(0, |all, mask| all | mask),
                contents: element.contents,
                ..blank
            }
        }
        Shape::Record(record) => of_record(record, bits, blank, layouts),
        // Compilers leave out the definition of a member's class only if the class has a
        // constructor or a virtual table that another file defines.
        Shape::Unknown => Layout { slots: None, is_nontrivial: true, ..blank },
        Shape::Function(_) => blank,
    }
}

fn of_record(record: &Record, bits: u64, blank: Layout, layouts: &[Layout]) -> Layout {
    let has_virtual_base = record.members.iter().any(|member| member.is_virtual_base());
    let is_polymorphic = !record.virtuals.is_empty() || record.has_virtual_destructor;
    let pointer_bits = if is_polymorphic || has_virtual_base { 64 } else { 8 };
    let mut layout = Layout {
        alignment: Some(Alignment::natural(pointer_bits)),
        is_empty: bits <= 8,
        is_polymorphic,
        is_nontrivial: record.is_nontrivial || is_polymorphic || has_virtual_base,
        ..blank
    };

    for member in &record.members {
        let part = layouts[member.type_id];
        let alignment = part.alignment.map(|natural| natural.requested(member.alignment));
        layout.alignment = layout.alignment.zip(alignment).map(|(so_far, next)| {
            let key = |alignment: &Alignment| (alignment.bytes, !alignment.is_requested);
            std::cmp::max_by_key(so_far, next, key)
        });
        layout.is_empty &= member.is_base() && part.is_empty;
        layout.is_polymorphic |= member.is_base() && part.is_polymorphic;
        layout.is_nontrivial |= part.is_nontrivial;
        layout.contents = layout.contents.with(part.contents);
        layout.integer_bytes |= match member.kind {
            MemberKind::BitField { width } => byte_mask(member.offset, width),
            _ => shifted(part.integer_bytes, member.offset),
        };
    }
    layout.is_nontrivial = record.is_passed_by_reference.unwrap_or(layout.is_nontrivial);

    let primary = primary_base(record, layouts).map_or(blank, |base| layouts[base]);
    layout.has_virtual_destructor = record.has_virtual_destructor || primary.has_virtual_destructor;
    layout.slots = primary.slots.map(|inherited| {
        let added = record.virtuals.iter().filter(|function| function.slot >= inherited).count();
        // A destructor takes two slots. A secondary base's destructor gets them in this table too.
        let has_destructor = record.has_virtual_destructor
            || (record.members.iter())
                .any(|member| member.is_base() && layouts[member.type_id].has_virtual_destructor);
        let adds_destructor = has_destructor && !primary.has_virtual_destructor;
        layout.has_virtual_destructor |= has_destructor;
        inherited.saturating_add(added as u64 + 2 * u64::from(adds_destructor))
    });
    layout
}

/// Returns the base whose virtual table the class extends. A base that is only declared may be
/// that base.
pub(super) fn primary_base(record: &Record, layouts: &[Layout]) -> Option<TypeId> {
    let bases = record.members.iter().filter(|member| member.is_base() && member.offset == 0);
    let bases = bases.filter(|base| !base.is_virtual_base()).map(|base| layouts[base.type_id]);
    bases.filter(|base| base.slots != Some(0)).map(|base| base.underlying).next()
}

/// Returns a bit for each of the first 16 bytes that a range of bits touches.
fn byte_mask(offset: u64, bits: u64) -> u16 {
    let touched = offset / 8..offset.saturating_add(bits).div_ceil(8);
    (0..MAX_REGISTER_BYTES).filter(|byte| touched.contains(byte)).map(|byte| 1 << byte).sum()
}

/// Moves a mask of bytes to an offset in bits.
fn shifted(mask: u16, offset: u64) -> u16 {
    u32::try_from(offset / 8).ok().and_then(|bytes| mask.checked_shl(bytes)).unwrap_or(0)
}
