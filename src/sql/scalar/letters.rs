//! Upper and lower case, as each kind of collation has them.

use crate::catalog::postgres::LetterCase;
use crate::error::Result;
use crate::sql::error::unsupported;

pub fn check(case: LetterCase) -> Result<()> {
    if case == LetterCase::Tailored {
        return Err(unsupported(
            "Letter case under a Turkish, Azerbaijani or Lithuanian collation",
        ));
    }
    Ok(())
}

pub fn lower(text: &str, case: LetterCase) -> Result<String> {
    check(case)?;
    Ok(match case {
        _ if text.is_ascii() => text.to_ascii_lowercase(),
        LetterCase::Full => text.to_lowercase(),
        _ => text.chars().map(|c| lower_letter(c, case)).collect(),
    })
}

pub fn upper(text: &str, case: LetterCase) -> Result<String> {
    check(case)?;
    Ok(match case {
        _ if text.is_ascii() => text.to_ascii_uppercase(),
        LetterCase::Full => text.to_uppercase(),
        _ => text.chars().map(|c| upper_letter(c, case)).collect(),
    })
}

pub fn lower_letter(c: char, case: LetterCase) -> char {
    match case {
        LetterCase::Ascii => c.to_ascii_lowercase(),
        _ => c.to_lowercase().next().unwrap_or(c),
    }
}

pub fn upper_letter(c: char, case: LetterCase) -> char {
    let shifted = |by: u32| char::from_u32(u32::from(c) + by).unwrap_or(c);
    match c {
        _ if case == LetterCase::Ascii => c.to_ascii_uppercase(),
        // Greek letters with an iota below have a capital of one letter, besides that of two.
        '\u{1f80}'..='\u{1f87}' | '\u{1f90}'..='\u{1f97}' | '\u{1fa0}'..='\u{1fa7}' => shifted(8),
        '\u{1fb3}' | '\u{1fc3}' | '\u{1ff3}' => shifted(9),
        _ if c.to_uppercase().len() > 1 => c,
        _ => c.to_uppercase().next().unwrap_or(c),
    }
}
