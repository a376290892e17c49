//! Numbers as people and spreadsheets write them: `1,204.50`, `1.204,50`, `1 204,5 €` or `(12.50)`.

use super::options::DecimalMark;

const CURRENCIES: [char; 6] = ['$', '€', '£', '¥', '₹', '₩'];
/// These set thousands apart with either decimal mark.
const GROUP_MARKS: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '’'];

/// The number in plain form, for each decimal mark with which the text is one. `1,234` gives `1234` and `1.234`.
pub fn readings(text: &str) -> Vec<(DecimalMark, String)> {
    [DecimalMark::Point, DecimalMark::Comma]
        .into_iter()
        .filter_map(|mark| Some((mark, plain(text, mark)?)))
        .collect()
}

pub fn currency(text: &str) -> Option<char> {
    text.chars().find(|c| CURRENCIES.contains(c))
}

/// Turns the full-width forms that East Asian keyboards type into ASCII, and so too the minus sign.
pub fn narrow(text: &str) -> String {
    let narrow = |c: char| match c {
        '！'..='～' => char::from_u32(u32::from(c) - u32::from('！') + u32::from('!')).unwrap_or(c),
        '−' => '-',
        _ => c,
    };
    text.chars().map(narrow).collect()
}

pub fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn plain(text: &str, mark: DecimalMark) -> Option<String> {
    let (decimal, group) = match mark {
        DecimalMark::Point => ('.', ','),
        DecimalMark::Comma => (',', '.'),
    };
    let (sign, unsigned) = split_sign(without_currency(text));
    let unsigned = without_currency(unsigned);
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    if !exponent.is_empty() && (exponent[1..].parse::<i32>().is_err() || mantissa.contains(group)) {
        return None;
    }
    match mantissa.split_once(decimal) {
        None => Some(format!("{sign}{}{exponent}", ungrouped(mantissa, group)?)),
        Some(("", fraction)) if is_digits(fraction) => Some(format!("{sign}0.{fraction}{exponent}")),
        Some((whole, fraction)) if is_digits(fraction) => {
            Some(format!("{sign}{}.{fraction}{exponent}", ungrouped(whole, group)?))
        }
        Some(_) => None,
    }
}

fn without_currency(text: &str) -> &str {
    let rest = text.strip_prefix(CURRENCIES).or_else(|| text.strip_suffix(CURRENCIES));
    rest.unwrap_or(text).trim()
}

/// Accountants put a negative amount in parentheses.
fn split_sign(text: &str) -> (&'static str, &str) {
    let in_parentheses = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    match in_parentheses.or_else(|| text.strip_prefix('-')) {
        Some(rest) => ("-", rest),
        None => ("", text.strip_prefix('+').unwrap_or(text)),
    }
}

/// The digits, if any marks between them stand where thousands do. `1.2.3` and `0,125` have no such groups.
fn ungrouped(whole: &str, group: char) -> Option<String> {
    let Some(mark) = whole.chars().find(|c| *c == group || GROUP_MARKS.contains(c)) else {
        return is_digits(whole).then(|| whole.into());
    };
    let groups: Vec<&str> = whole.split(mark).collect();
    let [first, middle @ .., last] = &groups[..] else {
        return None;
    };
    let all_have = |length: usize| middle.iter().all(|group| group.len() == length);
    // India writes 12,34,567.
    let is_regular = all_have(3) || (mark == ',' && all_have(2));
    let has_right_ends = first.len() <= 3 && !first.starts_with('0') && last.len() == 3;
    (is_regular && has_right_ends && groups.iter().all(|group| is_digits(group))).then(|| groups.concat())
}
