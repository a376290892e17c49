//! Undoes what copying from a web page or a chat does to a TOML file.

use regex::{Captures, Regex};

/// Text that is valid TOML stays as it is. Lines keep their numbers, and strings their content.
pub fn tidy(text: String) -> String {
    if toml::Deserializer::parse(&text).is_ok() {
        return text;
    }
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Strings and comments are matched only so that nothing within them is.
    let pattern = r#"(?msx)
        (?<kept> """ (?: \\. | [^\\] )*? """ | ''' .*? ''' | " (?: \\. | [^"\\\n] )* " | ' [^'\n]* ' | \# [^\n]* )
        | ^ \x{feff}? ``` \w*    # the fence around a block of code
        | [\p{Zs}\x{200b}]       # a no-break space, or another that TOML does not know
    "#;
    let pattern = Regex::new(pattern).expect("the pattern is valid");
    let kept_or_space = |found: &Captures| found.name("kept").map_or(" ", |kept| kept.as_str()).to_owned();
    pattern.replace_all(&text, kept_or_space).into_owned()
}

/// What to add to an error on this line, for a cause that is hard to see.
pub fn advice(line: &str) -> &'static str {
    match line.split_once('=') {
        Some((_, value)) if value.trim_start().starts_with(['“', '„', '‘']) => {
            ". Write straight quotes, not curly ones"
        }
        _ => "",
    }
}
