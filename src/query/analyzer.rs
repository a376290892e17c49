//! Turns text into the terms that a full-text index holds. Stored entries rest on this, so it is a stored format.

use std::ops::Range;

use ahash::AHashSet;
use rust_stemmers::{Algorithm, Stemmer};

use super::syntax::{DefineAnalyzer, Filter, Terms, Tokenizer};
use crate::error::{Result, bail};
use crate::value::{Text, Value};

/// The most that the tokens of one value may weigh. `ngram` makes far more than it is given.
const MAX_WEIGHT: usize = 64 << 20;
const TOKEN_WEIGHT: usize = 64;
/// About how long a byte of text takes, with no `ngram`.
pub const NANOS_PER_BYTE: usize = 100;

/// The names of each language, with the one that is printed first.
pub const LANGUAGES: [([&str; 3], Algorithm); 18] = [
    (["ARABIC", "ara", "ar"], Algorithm::Arabic),
    (["DANISH", "dan", "da"], Algorithm::Danish),
    (["DUTCH", "nld", "nl"], Algorithm::Dutch),
    (["ENGLISH", "eng", "en"], Algorithm::English),
    (["FINNISH", "fin", "fi"], Algorithm::Finnish),
    (["FRENCH", "fra", "fr"], Algorithm::French),
    (["GERMAN", "deu", "de"], Algorithm::German),
    (["GREEK", "ell", "el"], Algorithm::Greek),
    (["HUNGARIAN", "hun", "hu"], Algorithm::Hungarian),
    (["ITALIAN", "ita", "it"], Algorithm::Italian),
    (["NORWEGIAN", "nor", "no"], Algorithm::Norwegian),
    (["PORTUGUESE", "por", "pt"], Algorithm::Portuguese),
    (["ROMANIAN", "ron", "ro"], Algorithm::Romanian),
    (["RUSSIAN", "rus", "ru"], Algorithm::Russian),
    (["SPANISH", "spa", "es"], Algorithm::Spanish),
    (["SWEDISH", "swe", "sv"], Algorithm::Swedish),
    (["TAMIL", "tam", "ta"], Algorithm::Tamil),
    (["TURKISH", "tur", "tr"], Algorithm::Turkish),
];

#[derive(Clone)]
pub struct Token {
    pub term: Text,
    /// The word that it was made from, in characters of the text.
    pub word: Range<usize>,
    /// The part of that word which an n-gram stands for, or else all of it.
    pub part: Range<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Letter,
    Digit,
    Punctuation,
    Space,
    /// Such as a dash or an emoji. It is part of no word.
    Other,
}

fn class_of(letter: char) -> Class {
    match letter {
        _ if letter.is_alphabetic() => Class::Letter,
        _ if letter.is_numeric() => Class::Digit,
        _ if letter.is_ascii_punctuation() => Class::Punctuation,
        _ if letter.is_whitespace() => Class::Space,
        _ => Class::Other,
    }
}

impl Tokenizer {
    /// Whether a word ends between these two characters.
    fn splits(self, before: char, after: char) -> bool {
        match self {
            Self::Blank => false,
            Self::Camel if after.is_uppercase() => !before.is_uppercase(),
            Self::Camel => after.is_lowercase() && !before.is_lowercase() && !before.is_uppercase(),
            Self::Class => class_of(before) != class_of(after),
            Self::Punct => before.is_ascii_punctuation() || after.is_ascii_punctuation(),
        }
    }
}

impl DefineAnalyzer {
    /// The tokens of a stored text.
    pub fn tokens(&self, text: &str) -> Result<Vec<Token>> {
        self.analyze(text, &mut 0, true)
    }

    /// The terms of a text that is searched for. It is not cut into n-grams, since it is to equal one.
    pub fn query_terms(&self, text: &str) -> Result<Vec<Text>> {
        let tokens = self.analyze(text, &mut 0, false)?;
        Ok(tokens.into_iter().map(|token| token.term).collect())
    }

    /// The terms of all the texts in a stored value, each as often as it occurs.
    pub fn terms(&self, value: &Value) -> Result<Vec<Text>> {
        let mut terms = Vec::new();
        let mut weight = 0;
        for text in texts(value) {
            let tokens = self.analyze(&text, &mut weight, true)?;
            terms.extend(tokens.into_iter().map(|token| token.term));
        }
        Ok(terms)
    }

    pub fn distinct_terms(&self, value: &Value) -> Result<AHashSet<Text>> {
        self.terms(value).map(AHashSet::from_iter)
    }

    fn analyze(&self, text: &str, weight: &mut usize, makes_ngrams: bool) -> Result<Vec<Token>> {
        let mut tokens = self.words(text, weight)?;
        for filter in &self.filters {
            match *filter {
                Filter::Ngram(..) | Filter::EdgeNgram(..) if !makes_ngrams => {}
                Filter::Ngram(least, most) => tokens = ngrams(&tokens, least, most, usize::MAX, weight)?,
                Filter::EdgeNgram(least, most) => tokens = ngrams(&tokens, least, most, 1, weight)?,
                Filter::Ascii => replace_terms(&mut tokens, |term| deunicode::deunicode(term).into()),
                Filter::Lowercase => replace_terms(&mut tokens, |term| term.to_lowercase()),
                Filter::Uppercase => replace_terms(&mut tokens, |term| term.to_uppercase()),
                Filter::Snowball(language) => {
                    let known = LANGUAGES.iter().find(|(names, _)| names[0] == language);
                    let stemmer = Stemmer::create(known.expect("the parser knows the same languages").1);
                    replace_terms(&mut tokens, |term| stemmer.stem(&term.to_lowercase()).into());
                }
            }
        }
        Ok(tokens)
    }

    fn words(&self, text: &str, weight: &mut usize) -> Result<Vec<Token>> {
        let drops_spaces = self.tokenizers.iter().any(|tokenizer| *tokenizer != Tokenizer::Punct);
        let mut words: Vec<Token> = Vec::new();
        let mut previous = None;
        for (at, letter) in text.chars().enumerate() {
            let class = class_of(letter);
            if class == Class::Other || (class == Class::Space && drops_spaces) {
                previous = None;
                continue;
            }
            let is_split = |before| self.tokenizers.iter().any(|tokenizer| tokenizer.splits(before, letter));
            if previous.is_none_or(is_split) {
                add_weight(weight, TOKEN_WEIGHT)?;
                words.push(Token {
                    term: Text::default(),
                    word: at..at,
                    part: at..at,
                });
            }
            if let Some(token) = words.last_mut() {
                token.term.push(letter);
                token.word.end += 1;
                token.part.end += 1;
            }
            previous = Some(letter);
        }
        Ok(words)
    }
}

fn add_weight(weight: &mut usize, more: usize) -> Result<()> {
    *weight += more;
    if *weight > MAX_WEIGHT {
        bail!("This text gives too many terms to be searched. Split it over several rows, or use shorter n-grams");
    }
    Ok(())
}

fn replace_terms(tokens: &mut Vec<Token>, replace: impl Fn(&Text) -> Text) {
    for token in tokens.iter_mut() {
        token.term = replace(&token.term);
    }
    tokens.retain(|token| !token.term.is_empty());
}

/// Each run of `least` to `most` characters that begins at one of a term's first `starts` places.
fn ngrams(tokens: &[Token], least: u16, most: u16, starts: usize, weight: &mut usize) -> Result<Vec<Token>> {
    let mut grams = Vec::new();
    for token in tokens {
        let letters: Vec<char> = token.term.chars().collect();
        // A filter before this one may have made the term longer than its word.
        let in_text = |at: usize| (token.part.start + at).min(token.part.end);
        for start in 0..letters.len().min(starts) {
            let longest = usize::from(most).min(letters.len() - start);
            for length in usize::from(least.max(1))..=longest {
                add_weight(weight, TOKEN_WEIGHT + length)?;
                grams.push(Token {
                    term: letters[start..start + length].iter().collect(),
                    word: token.word.clone(),
                    part: in_text(start)..in_text(start + length),
                });
            }
        }
    }
    Ok(grams)
}

/// What is searched in a value: its strings, numbers and bools, also within arrays, sets and objects.
pub fn texts(value: &Value) -> Vec<Text> {
    match value.plain() {
        Value::Array(items) | Value::Set(items) => items.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(_, field)| texts(field)).collect(),
        Value::String(_) | Value::Typed(_) | Value::Bool(_) => vec![value.to_text().into()],
        _ if value.is_number() => vec![value.to_text().into()],
        _ => Vec::new(),
    }
}

impl Terms {
    /// The term that an index looks up. A longer one is likely to be rarer.
    pub fn longest(&self) -> &str {
        self.terms.iter().max_by_key(|term| term.len()).map_or("", Text::as_str)
    }

    pub fn are_all_in(&self, present: &AHashSet<Text>) -> bool {
        self.terms.iter().all(|term| present.contains(term))
    }
}
