//! The parts of a pattern such as `FMDay, DDth "of" Month YYYY`.

use super::quoted;

/// A longer one comes before any that it starts with. Each may be in lower case too.
const KEYWORDS: &[&str] = &[
    "YYYY", "MM", "DDD", "DD", "HH24", "HH12", "HH", "MI", "SSSSS", "SSSS", "SS", "MS", "US", "A.D.", "A.M.", "AD",
    "AM", "B.C.", "BC", "CC", "DAY", "DY", "D", "FF1", "FF2", "FF3", "FF4", "FF5", "FF6", "FX", "IDDD", "ID", "IW",
    "IYYY", "IYY", "IY", "I", "J", "MONTH", "MON", "OF", "P.M.", "PM", "Q", "RM", "TZH", "TZM", "TZ", "WW", "W",
    "Y,YYY", "YYY", "YY", "Y",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Case {
    Upper,
    Lower,
    Capitalized,
}

#[derive(Clone, Copy)]
pub enum Part {
    Field(Field),
    /// A space or a punctuation mark, outside quotes.
    Separator(char),
    Literal(char),
}

#[derive(Clone, Copy)]
pub struct Field {
    /// In upper case.
    pub keyword: &'static str,
    pub case: Case,
    /// `FM`
    pub is_unpadded: bool,
    /// `TM`
    pub is_translated: bool,
    /// `TH` or `th`
    pub ordinal: Option<Case>,
}

pub fn parse(mut pattern: &str) -> Vec<Part> {
    let mut parts = Vec::new();
    while !pattern.is_empty() {
        let is_unpadded = accept(&mut pattern, "FM").is_some();
        let is_translated = !is_unpadded && accept(&mut pattern, "TM").is_some();
        if let Some((keyword, case)) = KEYWORDS
            .iter()
            .find_map(|keyword| Some((*keyword, accept(&mut pattern, keyword)?)))
        {
            let ordinal = accept(&mut pattern, "TH");
            // PostgreSQL takes this suffix, and ignores it.
            if ordinal.is_none() {
                pattern = pattern.strip_prefix("SP").unwrap_or(pattern);
            }
            parts.push(Part::Field(Field {
                keyword,
                case,
                is_unpadded,
                is_translated,
                ordinal,
            }));
            continue;
        }
        let mut characters = pattern
            .strip_prefix('\\')
            .filter(|rest| rest.starts_with('"'))
            .unwrap_or(pattern)
            .chars();
        match characters.next() {
            Some('"') if pattern.starts_with('"') => parts.extend(quoted(&mut characters).chars().map(Part::Literal)),
            Some(character) if is_separator(character) => parts.push(Part::Separator(character)),
            character => parts.extend(character.map(Part::Literal)),
        }
        pattern = characters.as_str();
    }
    parts
}

pub fn is_separator(character: char) -> bool {
    character.is_ascii_punctuation() || character.is_ascii_whitespace()
}

/// Takes the keyword off the start of the pattern, and says in which case it was written.
fn accept(pattern: &mut &str, keyword: &str) -> Option<Case> {
    let (written, rest) = pattern.split_at_checked(keyword.len())?;
    let case = match written {
        _ if !written.eq_ignore_ascii_case(keyword) => return None,
        _ if written == keyword => Case::Upper,
        "Day" | "Dy" | "Month" | "Mon" => Case::Capitalized,
        _ if !written.contains(|c: char| c.is_ascii_uppercase()) => Case::Lower,
        _ => return None,
    };
    *pattern = rest;
    Some(case)
}
