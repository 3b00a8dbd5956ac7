//! Makes random C and C++ interfaces, and mutates them.
//!
//! The client exercises everything, so that it misbehaves after every change that any client could
//! notice. Each member, constant and virtual function has an id that survives a new name or
//! position, and the client and the library compare what they see under that id.
//!
//! `DEBWRIGHT_ABI_SEEDS=0..1000` selects the seeds.

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use super::case::Case;

/// Each number type, with two values that no other type here can both represent.
const NUMBERS: [(&str, [&str; 2]); 10] = [
    ("signed char", ["-128", "127"]),
    ("unsigned char", ["0", "255"]),
    ("short", ["-32768", "32767"]),
    ("unsigned short", ["0", "65535"]),
    ("int", ["-2147483647", "2147483647"]),
    ("unsigned", ["0", "4294967295u"]),
    ("long", ["-9223372036854775807", "9223372036854775807"]),
    ("unsigned long", ["0", "18446744073709551615u"]),
    ("float", ["-0.1f", "1e30f"]),
    ("double", ["-0.1", "1e300"]),
];

#[derive(Clone)]
struct Interface {
    is_cpp: bool,
    structures: Vec<Structure>,
    constants: Vec<Constant>,
    constant_style: ConstantStyle,
    /// The id and the name of each function of a callback interface.
    virtuals: Vec<(u32, String)>,
    build_number: u32,
    extra_declarations: String,
    next_id: u32,
}

#[derive(Clone)]
struct Structure {
    members: Vec<Member>,
    access: Access,
    is_packed: bool,
    is_aligned: bool,
    has_destructor: bool,
    has_method: bool,
}

/// How a structure gets to the library.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Pointer,
    VoidPointer,
    Value,
}

#[derive(Clone)]
struct Member {
    id: u32,
    name: String,
    /// An index into [`NUMBERS`].
    number: usize,
    form: Form,
    /// Whether the member is declared through a typedef.
    has_typedef: bool,
    /// Whether only the new version has the member. The library requires it to be zero by default.
    is_new: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Plain,
    Bits(u32),
    Grid(u32, u32),
    Reserved,
}

#[derive(Clone)]
struct Constant {
    id: u32,
    name: String,
    value: u32,
}

#[derive(Clone, Copy)]
enum ConstantStyle {
    Macro,
    AnonymousEnum,
    NamedEnum,
    Variable,
}

pub fn cases() -> Vec<Case> {
    let seeds = std::env::var("DEBWRIGHT_ABI_SEEDS").unwrap_or_else(|_| "0..15".to_owned());
    let (from, to) = seeds.split_once("..").unwrap();
    (from.parse().unwrap()..to.parse().unwrap()).map(case).collect()
}

fn case(seed: u64) -> Case {
    let random = &mut StdRng::seed_from_u64(seed);
    let old = Interface::random(random);
    let mut new = old.clone();
    for _ in 0..random.gen_range(0..3) {
        new.refactor(random);
    }
    if random.gen_bool(0.75) {
        new.mutate(random);
    }
    Case {
        title: format!("seed {seed}"),
        is_cpp: old.is_cpp,
        header: format!("«{}|{}»", old.header(), new.header()),
        library: format!("«{}|{}»", old.library(), new.library()),
        client: old.client(),
        ..Case::default()
    }
}

impl Interface {
    fn random(random: &mut StdRng) -> Self {
        use ConstantStyle::{AnonymousEnum, Macro, NamedEnum, Variable};
        let mut interface = Self {
            is_cpp: random.r#gen(),
            structures: Vec::new(),
            constants: Vec::new(),
            constant_style: *[Macro, AnonymousEnum, NamedEnum, Variable].choose(random).unwrap(),
            virtuals: Vec::new(),
            build_number: random.gen_range(1..5000),
            extra_declarations: String::new(),
            next_id: 0,
        };
        for _ in 0..random.gen_range(1..4) {
            let mut members = Vec::new();
            while members.iter().filter(|member: &&Member| member.form != Form::Reserved).count()
                < 2
                || random.gen_bool(0.5)
            {
                members.push(interface.member(random));
            }
            interface.structures.push(Structure {
                members,
                access: *[Access::Pointer, Access::VoidPointer, Access::Value]
                    .choose(random)
                    .unwrap(),
                is_packed: false,
                is_aligned: false,
                has_destructor: false,
                has_method: false,
            });
        }
        for _ in 0..random.gen_range(2..5) {
            interface.add_constant();
            if interface.is_cpp {
                let id = interface.new_id();
                interface.virtuals.push((id, format!("on_{id}")));
            }
        }
        interface
    }

    fn new_id(&mut self) -> u32 {
        self.next_id += 1;
        self.next_id
    }

    fn member(&mut self, random: &mut StdRng) -> Member {
        let id = self.new_id();
        let form = match random.gen_range(0..10) {
            0 | 1 => Form::Bits(random.gen_range(2..7)),
            2 => Form::Grid(random.gen_range(2..4), random.gen_range(2..4)),
            3 => Form::Reserved,
            _ => Form::Plain,
        };
        let name = if form == Form::Reserved { format!("reserved{id}") } else { format!("m{id}") };
        let number = Member::random_number(form, random);
        Member { id, name, number, form, has_typedef: false, is_new: false }
    }

    fn add_constant(&mut self) {
        let id = self.new_id();
        self.constants.push(Constant { id, name: format!("GPU_CODE_X{id}"), value: id });
    }

    /// Makes a change that is meant to be harmless.
    fn refactor(&mut self, random: &mut StdRng) {
        let id = self.new_id();
        let structure = self.structures.choose_mut(random).unwrap();
        let member = structure.members.choose_mut(random).unwrap();
        match random.gen_range(0..8) {
            0 if member.form != Form::Reserved => member.name = format!("renamed{id}"),
            1 => member.has_typedef = true,
            2 if self.is_cpp => structure.has_method = true,
            3 if member.form == Form::Reserved => {
                (member.name, member.form, member.is_new) =
                    (format!("used{id}"), Form::Plain, true);
            }
            4 => self.add_constant(),
            5 => self.extra_declarations += &format!("struct extra{id} {{ int a; }};\n"),
            6 if self.is_cpp => self.virtuals.choose_mut(random).unwrap().1 = format!("upon_{id}"),
            _ => self.build_number += 1,
        }
    }

    /// Makes a change that may be a break, depending on the layout and on how the type is passed.
    fn mutate(&mut self, random: &mut StdRng) {
        let inserted = Member { is_new: true, ..self.member(random) };
        let id = self.new_id();
        let structure = self.structures.choose_mut(random).unwrap();
        let index = random.gen_range(0..structure.members.len());
        let has_new_name =
            structure.members.iter().any(|member| member.name.starts_with("renamed"));
        let member = &mut structure.members[index];
        match (random.gen_range(0..12), member.form) {
            (0, _) => structure.members.insert(index + random.gen_range(0..2), inserted),
            (1, _) => drop(structure.members.remove(index)),
            // A member with a new name in the place of another would look like a renamed member.
            (2, _) if !has_new_name => {
                structure.members.swap(0, index);
            }
            (3, _) => structure.is_packed = true,
            (4, _) => structure.is_aligned = true,
            (5, _) if self.is_cpp => structure.has_destructor = true,
            (6, _) => self.constants.choose_mut(random).unwrap().value += 100,
            (7, _) if self.is_cpp => {
                let index = random.gen_range(0..=self.virtuals.len());
                self.virtuals.insert(index, (id, format!("on_{id}")));
            }
            (8, _) if self.virtuals.iter().all(|(_, name)| name.starts_with("on_")) => {
                self.virtuals.shuffle(random);
            }
            (_, Form::Bits(width)) => member.form = Form::Bits(width - 1),
            (_, Form::Grid(rows, columns)) => member.form = Form::Grid(columns, rows),
            (_, form) => member.number = Member::random_number(form, random),
        }
    }

    fn header(&self) -> String {
        let mut text = format!("#define GPU_BUILD_NUMBER {}\n", self.build_number);
        let pairs = || self.constants.iter().map(|constant| (&constant.name, constant.value));
        let enumerators = pairs().map(|(name, value)| format!("{name} = {value}")).join(", ");
        text += &match self.constant_style {
            ConstantStyle::Macro => {
                pairs().map(|(name, value)| format!("#define {name} {value}\n")).join("")
            }
            ConstantStyle::AnonymousEnum => format!("enum {{ {enumerators} }};\n"),
            ConstantStyle::NamedEnum => format!("enum code {{ {enumerators} }};\n"),
            ConstantStyle::Variable => pairs()
                .map(|(name, value)| format!("static const int {name} = {value};\n"))
                .join(""),
        };
        text += "int id_of_code(int code);\n";
        for (number, structure) in self.structures.iter().enumerate() {
            text += &structure.declarations(number);
        }
        if self.is_cpp {
            let mut functions =
                self.virtuals.iter().map(|(_, name)| format!("virtual int {name}() = 0;"));
            text += &format!("struct Listener {{ {} }};\n", functions.join(" "));
            text += "int notify_all(void *listener);\n";
        }
        text + &self.extra_declarations
    }

    fn library(&self) -> String {
        let codes = (self.constants.iter())
            .map(|Constant { id, name, .. }| format!("if (code == {name}) return {id};"))
            .join(" ");
        let mut text = format!("int id_of_code(int code) {{ {codes} return 0; }}\n");
        for (number, structure) in self.structures.iter().enumerate() {
            text += &structure.functions(number);
        }
        if self.is_cpp {
            let mut calls = self.virtuals.iter().map(|(id, name)| format!("l->{name}() == {id}"));
            text += &format!(
                "int notify_all(void *listener) {{ \
                 Listener *l = (Listener *)listener; return {}; }}\n",
                calls.join(" && ")
            );
        }
        text
    }

    fn client(&self) -> String {
        let mut text = String::new();
        for Constant { id, name, .. } in &self.constants {
            text += &format!("CHECK(id_of_code({name}) == {id});\n");
        }
        for (number, structure) in self.structures.iter().enumerate() {
            text += &structure.checks(number);
        }
        if self.is_cpp {
            let mut functions =
                self.virtuals.iter().map(|(id, name)| format!("int {name}() {{ return {id}; }}"));
            text += &format!(
                "struct Mine : Listener {{ {} virtual int own() {{ return 0; }} }} mine;\n\
                 CHECK(notify_all(&mine));\n",
                functions.join(" ")
            );
        }
        text
    }
}

impl Structure {
    fn used_members(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.form != Form::Reserved)
    }

    fn parameter(&self, number: usize) -> String {
        match self.access {
            Access::Pointer | Access::Value => format!("struct s{number} *"),
            Access::VoidPointer => "void *".to_owned(),
        }
    }

    fn declarations(&self, number: usize) -> String {
        let typedefs = self.members.iter().filter(|member| member.has_typedef);
        let mut text = typedefs
            .map(|member| format!("typedef {} type{};\n", NUMBERS[member.number].0, member.id))
            .join("");
        let mut body = self.members.iter().map(Member::declaration).join(" ");
        for (is_present, declaration) in [
            (self.has_destructor, format!(" ~s{number}() {{}}")),
            (self.has_method, " int method();".into()),
        ] {
            if is_present {
                body += &declaration;
            }
        }
        let attributes = [(self.is_packed, "packed"), (self.is_aligned, "aligned(16)")];
        let attributes =
            attributes.iter().filter(|(is_set, _)| *is_set).map(|(_, name)| name).join(", ");
        text += &format!("struct __attribute__(({attributes})) s{number} {{ {body} }};\n");

        let pointer = self.parameter(number);
        text += &format!(
            "long double get{number}({pointer}list, int id, int which);\n\
             long double set{number}({pointer}list, int id, int which);\n\
             int is_valid{number}({pointer}list);\n"
        );
        if self.access == Access::Value {
            text +=
                &format!("long double pass{number}(struct s{number} value, int id, int which);\n");
        }
        text
    }

    /// The functions work on the second element of a list, so that the size matters.
    fn functions(&self, number: usize) -> String {
        let start = |name: &str, rest: &str| {
            let pointer = self.parameter(number);
            format!(
                "{name}{number}({pointer}list{rest}) {{ \
                 struct s{number} *s = (struct s{number} *)list + 1;"
            )
        };
        let for_each_probe = |statement: &dyn Fn(&str, &str) -> String| {
            let probes = self.used_members().flat_map(|member| {
                let probes = member.probes().into_iter().enumerate();
                probes.map(|(which, (place, value))| {
                    format!(
                        "if (id == {} && which == {which}) {}",
                        member.id,
                        statement(&place, &value)
                    )
                })
            });
            probes.collect_vec().join("\n")
        };
        let get = for_each_probe(&|place, _| format!("return s->{place};"));
        let set = for_each_probe(&|place, value| format!("return s->{place} = {value};"));
        let new_members =
            self.used_members().filter(|member| member.is_new).flat_map(Member::probes);
        let mut conditions = new_members.map(|(place, _)| format!("s->{place} == 0")).collect_vec();
        conditions.push(if self.is_aligned { "(unsigned long)list % 16 == 0" } else { "1" }.into());

        let ids = ", int id, int which";
        let mut text = format!(
            "{} {get} return 12345; }}\n{} {set} return 12345; }}\n{} return {}; }}\n",
            start("long double get", ids),
            start("long double set", ids),
            start("int is_valid", ""),
            conditions.join(" && ")
        );
        if self.access == Access::Value {
            text += &format!(
                "long double pass{number}(struct s{number} value{ids}) {{ \
                 struct s{number} *s = &value; {get} return 12345; }}\n"
            );
        }
        text
    }

    /// The list is aligned to 8 bytes but not to 16, and unused bytes are not zero.
    fn checks(&self, number: usize) -> String {
        let mut text = format!(
            "{{ static struct {{ long first; struct s{number} list[8]; }} \
             __attribute__((aligned(16))) room;\n\
             struct s{number} *list = room.list, *s = list + 1;\n"
        );
        let mut reset = "memset(&room, 0xa5, sizeof room);".to_owned();
        for member in self.members.iter().filter(|member| member.form == Form::Reserved) {
            reset += &format!(" s->{} = 0;", member.name);
        }
        text += &format!("{reset} CHECK(is_valid{number}(list));\n");

        for member in self.used_members() {
            for (which, (place, value)) in member.probes().into_iter().enumerate() {
                let ids = format!("{}, {which}", member.id);
                text += &format!(
                    "{reset} s->{place} = {value}; CHECK(get{number}(list, {ids}) == s->{place});\n"
                );
                if self.access == Access::Value {
                    text += &format!("CHECK(pass{number}(*s, {ids}) == s->{place});\n");
                }
                text += &format!(
                    "{reset} {{ long double stored = set{number}(list, {ids}); \
                     CHECK(stored == s->{place}); }}\n"
                );
            }
        }
        text + "}\n"
    }
}

impl Member {
    fn random_number(form: Form, random: &mut StdRng) -> usize {
        match form {
            Form::Bits(_) => *[1, 3, 5].choose(random).unwrap(),
            Form::Reserved => random.gen_range(0..8),
            Form::Plain | Form::Grid(..) => random.gen_range(0..NUMBERS.len()),
        }
    }

    fn declaration(&self) -> String {
        let Self { id, name, .. } = self;
        let number =
            if self.has_typedef { format!("type{id}") } else { NUMBERS[self.number].0.into() };
        match self.form {
            Form::Plain | Form::Reserved => format!("{number} {name};"),
            Form::Bits(width) => format!("{number} {name} : {width};"),
            Form::Grid(rows, columns) => format!("{number} {name}[{rows}][{columns}];"),
        }
    }

    /// Returns places in the member, each with an extreme value to store there.
    fn probes(&self) -> Vec<(String, String)> {
        let name = &self.name;
        let (places, values) = match self.form {
            Form::Plain | Form::Reserved => {
                (vec![name.clone()], NUMBERS[self.number].1.map(String::from))
            }
            Form::Bits(width) => {
                (vec![name.clone()], [0, (1 << width) - 1].map(|value| value.to_string()))
            }
            Form::Grid(..) => {
                let places = ["[0][1]", "[1][0]"].map(|indexes| format!("{name}{indexes}"));
                (places.into(), NUMBERS[self.number].1.map(String::from))
            }
        };
        places.into_iter().cartesian_product(values).collect()
    }
}
