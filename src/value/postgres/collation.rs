//! A collation: the order of a column's text.

use std::fmt;
use std::sync::LazyLock;

use ahash::AHashMap;
use icu_collator::CollatorBorrowed;
use parking_lot::RwLock;

use super::icu;
use super::locale::{self, Locale};
use crate::error::{Result, bail};

/// It is named `C`, `libc:en_US.UTF-8`, `icu:de`, or `icu-equal:und-u-ks-level2` if different texts can be equal under it.
#[derive(Clone, Copy)]
pub struct Collation(&'static Opened);

struct Opened {
    name: &'static str,
    library: Library,
}

enum Library {
    CodePoints,
    Libc(Locale),
    Icu(Box<CollatorBorrowed<'static>>),
    /// Text is then equal as it should be, and ordering it is an error.
    Missing,
}

impl Collation {
    pub const CODE_POINTS: Self = Self(&Opened {
        name: "C",
        library: Library::CodePoints,
    });

    /// Each is opened once, and kept. Names come only from PostgreSQL's catalog, so they are few.
    pub fn named(name: &str) -> Self {
        static OPENED: LazyLock<RwLock<AHashMap<&str, Collation>>> = LazyLock::new(RwLock::default);
        if let Some(known) = OPENED.read().get(name) {
            return *known;
        }
        let library = match name.split_once(':') {
            None => return Self::CODE_POINTS,
            Some(("libc", locale)) if locale == "POSIX" || locale.split('.').next() == Some("C") => {
                return Self::CODE_POINTS;
            }
            Some(("libc", locale)) => Locale::open(locale).map_or(Library::Missing, Library::Libc),
            Some((_, locale)) => icu::open(locale).map_or(Library::Missing, |collator| Library::Icu(collator.into())),
        };
        let name = String::from(name).leak();
        let opened = || Self(Box::leak(Opened { name, library }.into()));
        *OPENED.write().entry(name).or_insert_with(opened)
    }

    /// Whether only the same text is equal.
    pub fn is_deterministic(self) -> bool {
        !self.0.name.starts_with("icu-equal:")
    }

    /// Stored keys hold only as long as this stays the same.
    pub fn version(self) -> String {
        match self.0.library {
            Library::CodePoints => String::new(),
            Library::Libc(_) => locale::version(),
            Library::Icu(_) => format!("ICU4X {}", icu::VERSION),
            Library::Missing => "missing".into(),
        }
    }

    /// Fails if text cannot be ordered by it.
    pub fn check(self) -> Result<()> {
        match (&self.0.library, self.0.name.split_once(':')) {
            (Library::Missing, Some(("libc", name))) => bail!(
                "Ordering this text needs the locale {}, which is not installed where lqrouter runs. Install it (on Debian, the package locales-all), and restart lqrouter",
                locale::utf8_name(name)
            ),
            (Library::Missing, Some((_, name))) => bail!(
                "Ordering text by the ICU collation '{name}' is not supported, since it has rules or settings that lqrouter lacks. Give the column another collation"
            ),
            _ => Ok(()),
        }
    }

    /// Appends bytes that sort as the text does.
    pub fn write_key(self, text: &str, out: &mut Vec<u8>) {
        match &self.0.library {
            Library::CodePoints | Library::Missing => return out.extend(text.as_bytes()),
            Library::Libc(locale) => locale.write_key(text, out),
            Library::Icu(collator) => _ = collator.write_sort_key_to(text, out),
        }
        // As in PostgreSQL, texts that the library finds alike go by their bytes.
        if self.is_deterministic() {
            out.push(0);
            out.extend(text.as_bytes());
        }
    }
}

impl PartialEq for Collation {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name
    }
}

impl fmt::Display for Collation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0.name)
    }
}

impl fmt::Debug for Collation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0.name)
    }
}
