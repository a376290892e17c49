//! Text for a person to read.

/// For example "1 row" or "2 rows".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Spells out control characters and those that reorder text, the way JSON does, so that JSON stays JSON.
pub fn escape_controls(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' => safe.push_str("\\n"),
            '\t' => safe.push_str("\\t"),
            _ if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') => {
                safe.push_str(&format!("\\u{:04x}", u32::from(c)))
            }
            _ => safe.push(c),
        }
    }
    safe
}
