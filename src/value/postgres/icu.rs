//! ICU's collations, named as PostgreSQL names them: `de`, `en-US-u-kn`, `und-u-ks-level2`, `und@colStrength=primary`.

use icu_collator::options::{AlternateHandling, CaseLevel, CollatorOptions, MaxVariable, Strength};
use icu_collator::{Collator, CollatorBorrowed};
use icu_locale_core::Locale;

/// That of the crate `icu_collator_data`. Keys may differ between versions.
pub const VERSION: &str = "2.4.0";

/// `None` if the name has a setting that the library lacks, such as reordered scripts.
pub fn open(name: &str) -> Option<CollatorBorrowed<'static>> {
    let locale: Locale = language_tag(name)?.parse().ok()?;
    let mut options = CollatorOptions::default();
    for (key, value) in locale.extensions.unicode.keywords.iter() {
        match (key.as_str(), value.to_string().as_str()) {
            // The collator takes these from the locale by itself.
            ("co" | "kf" | "kn" | "kk", _) => {}
            ("ks", "level1") => options.strength = Some(Strength::Primary),
            ("ks", "level2") => options.strength = Some(Strength::Secondary),
            ("ks", "level3") => options.strength = Some(Strength::Tertiary),
            ("ks", "level4") => options.strength = Some(Strength::Quaternary),
            ("ks", "identic") => options.strength = Some(Strength::Identical),
            ("ka", "shifted") => options.alternate_handling = Some(AlternateHandling::Shifted),
            ("ka", "noignore") => options.alternate_handling = Some(AlternateHandling::NonIgnorable),
            ("kc", "" | "true") => options.case_level = Some(CaseLevel::On),
            ("kc", "false") => options.case_level = Some(CaseLevel::Off),
            ("kv", "space") => options.max_variable = Some(MaxVariable::Space),
            ("kv", "punct") => options.max_variable = Some(MaxVariable::Punctuation),
            ("kv", "symbol") => options.max_variable = Some(MaxVariable::Symbol),
            ("kv", "currency") => options.max_variable = Some(MaxVariable::Currency),
            _ => return None,
        }
    }
    Collator::try_new(locale.into(), options).ok()
}

/// Turns ICU's older way to name a locale into a language tag.
fn language_tag(name: &str) -> Option<String> {
    let name = name.to_ascii_lowercase();
    let (language, settings) = name.split_once('@').unwrap_or((&name, ""));
    let mut tag = match language.split('.').next()? {
        "" | "root" => "und".into(),
        language => language.replace('_', "-"),
    };
    for (at, setting) in settings.split_terminator(';').enumerate() {
        tag += if at == 0 { "-u-" } else { "-" };
        tag += match setting {
            "colstrength=primary" => "ks-level1",
            "colstrength=secondary" => "ks-level2",
            "colstrength=tertiary" => "ks-level3",
            "colnumeric=yes" => "kn",
            "colcaselevel=yes" => "kc",
            "colcasefirst=upper" => "kf-upper",
            "colcasefirst=lower" => "kf-lower",
            "colalternate=shifted" => "ka-shifted",
            "collation=phonebook" => "co-phonebk",
            _ => return None,
        };
    }
    Some(tag)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_version_is_that_of_the_data() {
        let locked = format!("name = \"icu_collator_data\"\nversion = \"{}\"", super::VERSION);
        assert!(include_str!("../../../Cargo.lock").contains(&locked));
    }
}
