//! PostgreSQL's `money`, which it prints in the manner of the database's `lc_monetary`.

use rust_decimal::Decimal;

/// Reads `$1,234.50`, `-1.234,50 €`, `(5.00)` or a plain number. `places` is how many the currency has.
pub fn parse(text: &str, places: u8) -> Option<Decimal> {
    if let Ok(plain) = Decimal::from_str_exact(text.trim()) {
        return Some(plain);
    }
    let is_separator = |c: char| c == '.' || c == ',';
    // A currency's sign may have a point of its own, as `kr.` does.
    let is_of_sign = |at: usize| text[..at].ends_with(char::is_alphabetic);
    let is_of_number = |(at, c): &(usize, char)| c.is_ascii_digit() || (is_separator(*c) && !is_of_sign(*at));
    let number: String = text.char_indices().filter(is_of_number).map(|(_, c)| c).collect();
    let number = number.trim_end_matches(is_separator);
    let after_separator = number.rfind(is_separator).map(|at| &number[at..]).unwrap_or_default();
    let fraction_digits = after_separator.len().saturating_sub(1);
    let has_fraction = places > 0 && (fraction_digits == usize::from(places) || after_separator.starts_with('.'));
    if places > 0 && !has_fraction && text.contains(char::is_alphabetic) {
        return None;
    }

    let digits: i128 = number.replace(is_separator, "").parse().ok()?;
    let scale = if has_fraction { fraction_digits as u32 } else { 0 };
    let amount = Decimal::try_from_i128_with_scale(digits, scale).ok()?;
    Some(if text.contains(['-', '(']) { -amount } else { amount })
}

#[cfg(test)]
mod tests {
    #[test]
    fn amounts_are_read_as_each_locale_writes_them() {
        let cases = [
            ("-$1,234.50", 2, Some("-1234.50")),
            ("1.234,50 €", 2, Some("1234.50")),
            ("kr. 1.234,50", 2, Some("1234.50")),
            ("1.234,50 kr.", 2, Some("1234.50")),
            ("($5.00)", 2, Some("-5.00")),
            ("￥1,234", 0, Some("1234")),
            ("$.50", 2, Some("0.50")),
            (".50", 2, Some("0.50")),
            ("9.99", 0, Some("9.99")),
            ("abc1", 2, None),
        ];
        for (text, places, amount) in cases {
            let parsed = super::parse(text, places).map(|amount| amount.to_string());
            assert_eq!(parsed.as_deref(), amount, "{text}");
        }
    }
}
