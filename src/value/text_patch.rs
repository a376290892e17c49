//! Applies a text patch in diff-match-patch's format. The library panics on a malformed one.

use percent_encoding::percent_decode_str;

use crate::error::{Error, Result, bail};

/// How many characters a hunk may have moved since it was made. It is as far as diff-match-patch looks.
const REACH: usize = 500;
/// A hunk is looked for by this many of its first characters, so that a long one is compared only once.
const HEAD: usize = 32;

/// Patches do not say how they count: SurrealDB's and Python's in code points, JavaScript's in UTF-16 units.
#[derive(Clone, Copy, PartialEq)]
enum Counting {
    CodePoints,
    Utf16,
}

/// A character, or the second half of one.
type Unit = Option<char>;

struct Patched {
    text: String,
    /// Every hunk was found where its header says.
    is_in_place: bool,
    /// Every hunk is as long as its header says.
    has_stated_lengths: bool,
}

/// Replaces `old` with `new`, at `start` in the text that the hunks before it have made.
struct Hunk {
    start: usize,
    has_stated_lengths: bool,
    old: Vec<Unit>,
    new: Vec<Unit>,
}

impl Counting {
    fn units(self, text: &str) -> impl Iterator<Item = Unit> {
        text.chars().flat_map(move |c| {
            [Some(c), None]
                .into_iter()
                .take(if self == Self::Utf16 { c.len_utf16() } else { 1 })
        })
    }
}

/// The work of applying `patch` to a text of at most `weight` bytes, in bytes gone through.
pub fn cost(weight: usize, patch: &str) -> usize {
    match patch.matches("@@ -").count() {
        0 => 0,
        hunks => 10 * weight + 20 * REACH * hunks,
    }
}

pub fn apply(text: &str, patch: &str) -> Result<String> {
    let by_points = apply_counting(text, patch, Counting::CodePoints);
    // The two agree up to U+FFFF, which is as far as UTF-8 goes without such a byte.
    if text.bytes().chain(percent_decode_str(patch)).all(|byte| byte < 0xF0) {
        return by_points.map(|patched| patched.text);
    }
    match (by_points, apply_counting(text, patch, Counting::Utf16)) {
        (Ok(one), Ok(other)) if one.text == other.text => Ok(one.text),
        (Ok(one), Ok(other)) if one.is_exact() != other.is_exact() => {
            Ok(if one.is_exact() { one.text } else { other.text })
        }
        (Ok(only), Err(_)) | (Err(_), Ok(only)) if only.is_exact() => Ok(only.text),
        (Err(error), Err(_)) => Err(error),
        _ => bail!(
            "its place is not certain, since an emoji may count as one character or as two. Send the whole text with `replace`"
        ),
    }
}

impl Patched {
    /// Whether the patch can have been made from this very text, with this way of counting.
    fn is_exact(&self) -> bool {
        self.is_in_place && self.has_stated_lengths
    }
}

fn apply_counting(text: &str, patch: &str, counting: Counting) -> Result<Patched> {
    // Text is taken only as far as each hunk reaches, and none may go far back, so an edit moves little.
    let (mut done, mut rest) = (Vec::new(), counting.units(text));
    let (mut drift, mut floor, mut is_in_place) = (0, 0, true);
    let mut all_have_stated_lengths = true;
    let mut lines = patch.split('\n').filter(|line| !line.is_empty()).peekable();
    while let Some(header) = lines.next() {
        let Hunk {
            start,
            has_stated_lengths,
            old,
            new,
        } = read(
            header,
            std::iter::from_fn(|| lines.next_if(|line| !line.starts_with('@'))),
            counting,
        )?;
        let expected = start.saturating_add_signed(drift);
        done.extend(
            rest.by_ref()
                .take(expected.saturating_add(REACH + old.len()).saturating_sub(done.len())),
        );
        let (near, head) = (expected.min(done.len()), &old[..old.len().min(HEAD)]);
        let mut places = (0..=REACH).flat_map(|away| [near + away, near.saturating_sub(away)]);
        let holds = |at: usize, part: &[Unit]| at >= floor && done.get(at..at + part.len()) == Some(part);
        let Some(at) = places.find(|at| holds(*at, head)).filter(|at| holds(*at, &old)) else {
            bail!("the hunk `{header:.40}` does not fit the text there. Make the patch from the current text");
        };
        (drift, floor) = (
            at.wrapping_sub(start).cast_signed(),
            floor.max((at + new.len()).saturating_sub(REACH)),
        );
        // No hunk starts between the halves of a character.
        is_in_place &= drift == 0 && done.get(at) != Some(&None);
        all_have_stated_lengths &= has_stated_lengths;
        done.splice(at..at + old.len(), new);
    }
    let text = done.into_iter().chain(rest).flatten().collect();
    Ok(Patched {
        text,
        is_in_place,
        has_stated_lengths: all_have_stated_lengths,
    })
}

fn read<'a>(header: &str, lines: impl Iterator<Item = &'a str>, counting: Counting) -> Result<Hunk> {
    let Some((old_span, new_span)) = spans(header) else {
        bail!("`{header:.40}` is not a header such as `@@ -1,5 +1,4 @@`")
    };
    let mut hunk = Hunk {
        start: new_span.start,
        has_stated_lengths: false,
        old: Vec::new(),
        new: Vec::new(),
    };
    for line in lines {
        let Some(escaped) = line.strip_prefix(['-', '+', ' ']) else {
            bail!("the line `{line:.40}` must start with `-`, `+` or a space");
        };
        let text = percent_decode_str(escaped)
            .decode_utf8()
            .map_err(|_| Error::invalid(format_args!("the escapes in `{line:.40}` are not UTF-8")))?;
        if !line.starts_with('+') {
            hunk.old.extend(counting.units(&text));
        }
        if !line.starts_with('-') {
            hunk.new.extend(counting.units(&text));
        }
    }
    hunk.has_stated_lengths = hunk.old.len() == old_span.length && hunk.new.len() == new_span.length;
    Ok(hunk)
}

struct Span {
    start: usize,
    length: usize,
}

/// What a header says of the old text, and of the new.
fn spans(header: &str) -> Option<(Span, Span)> {
    let (old, new) = header.strip_prefix("@@ -")?.strip_suffix(" @@")?.split_once(" +")?;
    Some((span(old)?, span(new)?))
}

fn span(text: &str) -> Option<Span> {
    let (start, length) = text.split_once(',').unwrap_or((text, "1"));
    let length: usize = length.parse().ok()?;
    // A span counts from 1, unless it is empty.
    let start = start.parse::<usize>().ok()?.checked_sub(usize::from(length > 0))?;
    Some(Span { start, length })
}
