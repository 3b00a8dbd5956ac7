//! What the name of a member or a constant says about its purpose.
//!
//! Nothing else tells a version number from a flag, or a count from a command code. A name that
//! could be either counts as part of the ABI.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use heck::ToShoutySnakeCase;
use regex::Regex;

/// Words that make a name a version by themselves.
const VERSION: &str = "VERSION VERS VER VERNUM SOVERSION PATCHLEVEL REVISION BUILD CHANGELIST";
/// Words for the parts of a version, which also have other meanings, as in `ROW_MAJOR`.
const VERSION_PART: &str = "MAJOR MINOR MICRO PATCH RELEASE";
/// Words that can accompany those above, as in `BUILD_NUMBER`.
const VERSION_DETAIL: &str = "NUMBER NUM NO NR ID INT HEX CODE LEVEL TWEAK SUBREVISION REV SONUM \
    DLLNUM STEPPING DATE TIME TIMESTAMP YEAR MONTH DAY COMMIT IS CURRENT LATEST FULL RC STAGE";

const COUNT: &str = "COUNT CNT NUM NR N MAX MAXIMUM LAST END TOTAL SENTINEL";
/// Words that can accompany a count, as in `MAX_VALUE`.
const COUNT_DETAIL: &str = "OF ID VALUE VALUES ENUM ENTRY ENTRIES ITEMS TYPE TYPES KIND \
    KINDS INDEX RANGE PLUS ONE 1 K E";
/// Words for the size of a buffer. Programs allocate such a buffer, and the library fills it.
const LENGTH: &str = "LEN LENGTH SIZE BYTES CHARS NAME PATH BUF BUFFER STR STRING";

/// Words for other numbers that are no count, as in `COUNT_SHIFT`.
const NOT_A_COUNT: &str = "SHIFT MASK OFFSET BIT BITS ALIGN ALIGNMENT MAGIC PORT";

/// Words that make a constant a request or an error, as in `GET_VERSION`.
const ACTION: &str = "GET SET QUERY READ WRITE SEEK BAD WRONG INVALID UNKNOWN UNSUPPORTED TOO";
/// Words for a list of things that a program can ask for, as in `ATTR_VERSION_MAJOR`.
const QUERY: &str = "ATTR ATTRIB ATTRIBUTE INFO PARAM PROP PROPERTY OPT OPTION FIELD KEY REG";
/// Words for other lists of codes, as in `IOCTL_VERSION`.
const CODE_LIST: &str = "CMD COMMAND IOC IOCTL CTL OP OPCODE REQ REQUEST MSG EVENT ERR ERROR \
    STATUS RESULT FLAG FLAGS BIT MASK CAP FEATURE MODE TYPE KIND STATE STAGE TAG SEVERITY";

fn is_in(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn words(name: &str) -> Vec<String> {
    name.to_shouty_snake_case()
        .replace("NUMBER_OF", "NUMBEROF")
        .split('_')
        .map(String::from)
        .collect()
}

/// Whether a member is padding: "reserved" or a short form of it, with at most a number,
/// underscores and a type prefix.
pub(super) fn is_reserved(name: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let prefix = "(m_?)?([abcdfhilnpqsuvw]|[uis](8|16|32|64)|u[bcilsw]|[dq]w|by|[lp][lpv]|ull\
                      |ui(8|16|32|64)|a[bu]|pp)?";
        let word = "(?i:reserved|rsrvd|rsvd|rsv|resvd|resv)";
        let capitalised = "R(eserved|srvd|svd|sv|esvd|esv)";
        Regex::new(&format!("^_*({word}|{prefix}(_+{word}|{capitalised}))[_0-9]*$"))
            .expect("a valid pattern")
    });
    PATTERN.is_match(name)
}

/// Whether a constant is a version or a build number. `exists` says whether the headers have a
/// constant with a given name.
pub(super) fn is_version(name: &str, exists: &dyn Fn(&str) -> bool) -> bool {
    let words = words(name);
    let is_version_word = |word: &String| {
        [VERSION, VERSION_PART, VERSION_DETAIL].iter().any(|list| is_in(list, word))
    };
    let (subject, tail) = words
        .split_at(words.iter().rposition(|word| !is_version_word(word)).map_or(0, |at| at + 1));
    let subject_has = |list| subject.iter().any(|word| is_in(list, word));
    let tail_has = |list| tail.iter().any(|word| is_in(list, word));

    if subject_has(ACTION) || subject_has(QUERY) {
        false
    } else if tail_has(VERSION) {
        tail_has(VERSION_PART) || !subject_has(CODE_LIST)
    } else if tail_has(VERSION_PART) && !subject_has(CODE_LIST) {
        let stem = name.rsplit_once('_').map_or("", |(stem, _)| stem);
        tail.len() > 1 || ["MAJOR", "MINOR"].iter().all(|part| exists(&format!("{stem}_{part}")))
    } else {
        false
    }
}

/// Whether a constant says that the library has a feature, as `GPU_HAS_FENCES` does.
pub(super) fn is_feature_test(name: &str) -> bool {
    let words = words(name);
    let has = |list| words.iter().any(|word| is_in(list, word));
    has("HAS HAVE SUPPORTS SUPPORTED AVAILABLE") && !has(QUERY) && !has(CODE_LIST)
}

fn is_count_word(word: &str) -> bool {
    is_in(COUNT, word) || word == "NUMBEROF" || word == "MAXID" || joined_noun(word).is_some()
}

/// Returns the noun of a word such as `NUMHEAPTYPES`.
fn joined_noun(word: &str) -> Option<&str> {
    word.strip_prefix("NUM").filter(|noun| noun.ends_with('S') && !word.starts_with("NUMBER"))
}

/// Whether a macro or a constant counts things. `GPU_CMD_COUNT` does, but `GPU_ATTR_QUEUE_COUNT`
/// is one of the attributes.
pub(super) fn is_count(name: &str) -> bool {
    let words = words(name);
    let Some(first_count) = words.iter().position(|word| is_count_word(word)) else { return false };
    let is_list = |word: &String| is_in(QUERY, word) || is_in(CODE_LIST, word);
    let last_list = words[..first_count].iter().rposition(is_list);
    let after_list = last_list.map_or(&[][..], |at| &words[at + 1..]);
    !words.iter().any(|word| [ACTION, LENGTH, NOT_A_COUNT].iter().any(|list| is_in(list, word)))
        && after_list.iter().all(|word| is_count_word(word) || is_in(COUNT_DETAIL, word))
}

/// Whether a count's name says that it is the end of a list. Unless the list has grown, such a
/// constant is more likely a code, as `STREAM_END` is.
pub(super) fn marks_end(name: &str) -> bool {
    words(name).iter().any(|word| is_in("END LAST", word))
}

/// The words that describe an enum as a whole.
pub(super) struct Siblings {
    /// The words of the enum's name and of its enumerators' common prefix, joined.
    subject: String,
}

impl Siblings {
    pub(super) fn new(enum_name: &str, enumerators: &HashSet<&str>) -> Self {
        let mut occurrences: HashMap<String, usize> = HashMap::new();
        for word in enumerators.iter().flat_map(|name| words(name)) {
            *occurrences.entry(word).or_default() += 1;
        }
        let is_common = |count: usize| count > 1 && 4 * count >= 3 * (enumerators.len() - 1);
        let common = occurrences.into_iter().filter(|(_, count)| is_common(*count));
        let common: Vec<_> = common.map(|(word, _)| word).collect();
        Self { subject: format!("{} {}", words(enum_name).concat(), common.join(" ")) }
    }

    /// Whether an enumerator counts the other enumerators. Its name must say nothing else.
    pub(super) fn is_count(&self, name: &str) -> bool {
        let describes_enum = |word: &str| {
            let singular =
                word.trim_end_matches("IES").trim_end_matches("ES").trim_end_matches('S');
            is_in(COUNT_DETAIL, word) || self.subject.contains(singular)
        };
        let words = words(name);
        words.iter().any(|word| is_count_word(word))
            && !words.iter().any(|word| is_in(ACTION, word))
            && words.iter().all(|word| match joined_noun(word) {
                Some(noun) => describes_enum(noun),
                None => is_count_word(word) || describes_enum(word),
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_classifies(classify: impl Fn(&str) -> bool, matching: &str, others: &str) {
        for name in matching.split_whitespace() {
            assert!(classify(name), "{name} should match");
        }
        for name in others.split_whitespace() {
            assert!(!classify(name), "{name} should not match");
        }
    }

    #[test]
    fn padding_is_named_reserved_and_nothing_else() {
        assert_classifies(
            is_reserved,
            "Reserved Reserved2 __reserved dwReserved rsvd_0 RESERVED ui32Reserved m_reserved \
             reserved_ __resv1 pReserved",
            "preserved PRESERVED reserve rsvp count reserved_memory reservedBits memReserved \
             is_reserved isReserved numReserved res",
        );
    }

    #[test]
    fn a_version_is_told_from_a_code_that_mentions_one() {
        let exists = |name: &str| ["GPU_MAJOR", "GPU_MINOR", "GPU_ROW_MAJOR"].contains(&name);
        assert_classifies(
            |name| is_version(name, &exists),
            "GPU_VERSION GPU_VERSION_MINOR GPU_MINOR_VERSION GPU_BUILD_NUMBER GPU_BUILD GPU_MINOR \
             GPU_PATCH ZLIB_VERNUM gpu::kVersion gpu::version::minor  BUILD_NUMBER \
             KFD_IOCTL_MINOR_VERSION GPU_RELEASE_DATE UV_VERSION_IS_RELEASE",
            "GPU_GET_VERSION GPU_IOCTL_VERSION GPU_ERR_BAD_VERSION GPU_VERSION_MISMATCH \
             GPU_BUILD_FAST GPU_FLAG_RELEASE GPU_ROW_MAJOR GPU_ATTR_VERSION_MAJOR GPU_CMD_BUILD \
             GPU_DEVICE_ID GPU_FLAG_FAST GET_VERSION CMD_BUILD",
        );
    }

    #[test]
    fn a_count_is_told_from_a_code_and_from_a_length() {
        assert_classifies(
            is_count,
            "GPU_MODE_COUNT GPU_NUM_MODES NUM_GPU_FLAGS GPU_MAX_DEVICES GPU_CMD_LAST \
             gpu::kNumModes AMDKFD_COMMAND_END GPU_QUEUE_TYPE_COUNT GPU_NUMBER_OF_MODES",
            "GPU_CMD_GET_COUNT GPU_ATTR_QUEUE_COUNT GPU_FLAG_MAX_SPEED GPU_NAME_MAX GPU_MAX_PATH \
             GPU_SEEK_END GPU_FLAG_FAST GPU_NUMA_NODE GPU_MAGIC_NUMBER GPU_COUNT_SHIFT \
             ATTR_QUEUE_COUNT",
        );
    }

    #[test]
    fn an_enumerator_is_a_count_if_it_names_only_its_enum() {
        let enumerators = ["GPU_HEAP_LOCAL", "GPU_HEAP_SYSTEM", "GPU_HEAP_LAST"].into();
        let siblings = Siblings::new("gpu_heap_type", &enumerators);
        assert_classifies(
            |name| siblings.is_count(name),
            "GPU_HEAP_LAST GPU_NUM_HEAPS GPU_HEAP_NUMHEAPTYPES Count kMaxValue GPU_HEAP_MAXID \
             GPU_HEAP_INDEX_MAX",
            "GPU_HEAP_LOCAL GPU_HEAP_PAGE_COUNT GPU_HEAP_MAX_SPEED GPU_HEAP_GET_COUNT",
        );
    }
}
