//! Sets of characters, such as `[[:alpha:]]`, as each kind of collation has them.

use std::sync::LazyLock;

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

use crate::catalog::postgres::LetterCase;
use crate::sql::scalar::letters;

/// Each name, with its members under the C library's locales and under ICU. Under `C`, only those in ASCII count.
const NAMED: &[(&str, &str, &str)] = &[
    ("alpha", r"[\p{Alphabetic}\p{Nd}--0-9]", r"\pL"),
    ("digit", "[0-9]", r"\p{Nd}"),
    ("alnum", r"[\p{Alphabetic}\p{Nd}]", r"[\pL\p{Nd}]"),
    ("word", r"[\p{Alphabetic}\p{Nd}_]", r"[\pL\p{Nd}_]"),
    ("upper", r"[\p{Uppercase}\p{Lt}]", r"\p{Lu}"),
    ("lower", r"[\p{Lowercase}ǅǈǋǲ]", r"\p{Ll}"),
    ("space", r"[\s--\x85\xa0\u2007\u202f]", r"[\s\x1c-\x1f]"),
    ("blank", r"[ \t]", r"[ \t]"),
    ("xdigit", "[0-9A-Fa-f]", "[0-9A-Fa-f]"),
    ("ascii", r"[\x00-\x7f]", r"[\x00-\x7f]"),
    ("cntrl", r"\p{Cc}", r"\p{Cc}"),
    (
        "punct",
        r"[[^\p{Cc}\p{Cn}\s\p{Alphabetic}\p{Nd}]\xa0\u2007\u202f]",
        r"\pP",
    ),
    (
        "graph",
        r"[[^\p{Cc}\p{Cn}\s]\xa0\u2007\u202f]",
        r"[^\p{Cc}\p{Cf}\p{Cn}\pZ]",
    ),
    ("print", r"[^\p{Cc}\p{Cn}\u2028\u2029]", r"\PC"),
];

pub fn between(first: char, last: char) -> ClassUnicode {
    ClassUnicode::new([ClassUnicodeRange::new(first, last)])
}

pub fn named(name: &str, case: LetterCase) -> Option<ClassUnicode> {
    let (_, libc, icu) = NAMED.iter().find(|(own, ..)| *own == name)?;
    let parsed = regex_syntax::parse(if case == LetterCase::Full { icu } else { libc }).ok()?;
    let HirKind::Class(Class::Unicode(mut class)) = parsed.into_kind() else {
        return None;
    };
    if case == LetterCase::Ascii && name != "cntrl" {
        class.intersect(&between('\0', '\x7f'));
    }
    Some(class)
}

/// The characters from `first` to `last`, with the upper and lower case of each.
pub fn in_any_case(first: char, last: char, case: LetterCase) -> ClassUnicode {
    // No later character has a case.
    let cased = first..=last.min('\u{1e943}');
    let others = cased.flat_map(|c| [letters::lower_letter(c, case), letters::upper_letter(c, case)]);
    let outside = others.filter(|c| !(first..=last).contains(c));
    let mut class = ClassUnicode::new(outside.map(|c| ClassUnicodeRange::new(c, c)));
    class.union(&between(first, last));
    class
}

pub fn contains(class: &ClassUnicode, c: char) -> bool {
    let ranges = class.ranges();
    let candidate = ranges.get(ranges.partition_point(|range| range.end() < c));
    candidate.is_some_and(|range| range.start() <= c)
}

pub fn is_alphanumeric(c: char, case: LetterCase) -> bool {
    static LIBC: LazyLock<Option<ClassUnicode>> = LazyLock::new(|| named("alnum", LetterCase::Simple));
    static ICU: LazyLock<Option<ClassUnicode>> = LazyLock::new(|| named("alnum", LetterCase::Full));
    if c.is_ascii() || case == LetterCase::Ascii {
        return c.is_ascii_alphanumeric();
    }
    let class = if case == LetterCase::Full { &ICU } else { &LIBC };
    class.as_ref().is_some_and(|class| contains(class, c))
}
