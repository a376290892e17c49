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
}

/// Replaces `old` with `new`, at `start` in the text that the hunks before it have made.
struct Hunk {
    start: usize,
    old: Vec<Unit>,
    new: Vec<Unit>,
}

impl Counting {
    fn units(self, text: &str) -> impl Iterator<Item = Unit> {
        text.chars()
            .flat_map(move |c| [Some(c), None].into_iter().take(if self == Self::Utf16 { c.len_utf16() } else { 1 }))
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
        // A tie goes to the way in which `RETURN DIFF` counts.
        (Ok(one), Ok(other)) => Ok(if other.is_in_place && !one.is_in_place { other.text } else { one.text }),
        (one, other) => other.or(one).map(|patched| patched.text),
    }
}

fn apply_counting(text: &str, patch: &str, counting: Counting) -> Result<Patched> {
    // Text is taken only as far as each hunk reaches, and none may go far back, so an edit moves little.
    let (mut done, mut rest) = (Vec::new(), counting.units(text));
    let (mut drift, mut floor, mut is_in_place) = (0, 0, true);
    let mut lines = patch.split('\n').filter(|line| !line.is_empty()).peekable();
    while let Some(header) = lines.next() {
        let Hunk { start, old, new } =
            read(header, std::iter::from_fn(|| lines.next_if(|line| !line.starts_with('@'))), counting)?;
        let expected = start.saturating_add_signed(drift);
        done.extend(rest.by_ref().take(expected.saturating_add(REACH + old.len()).saturating_sub(done.len())));
        let (near, head) = (expected.min(done.len()), &old[..old.len().min(HEAD)]);
        let mut places = (0..=REACH).flat_map(|away| [near + away, near.saturating_sub(away)]);
        let holds = |at: usize, part: &[Unit]| at >= floor && done.get(at..at + part.len()) == Some(part);
        let Some(at) = places.find(|at| holds(*at, head)).filter(|at| holds(*at, &old)) else {
            bail!("the hunk `{header:.40}` does not fit the text there. Make the patch from the current text");
        };
        (drift, floor) = (at.wrapping_sub(start).cast_signed(), floor.max((at + new.len()).saturating_sub(REACH)));
        is_in_place &= drift == 0;
        done.splice(at..at + old.len(), new);
    }
    Ok(Patched { text: done.into_iter().chain(rest).flatten().collect(), is_in_place })
}

fn read<'a>(header: &str, lines: impl Iterator<Item = &'a str>, counting: Counting) -> Result<Hunk> {
    let Some(start) = start_of(header) else { bail!("`{header:.40}` is not a header such as `@@ -1,5 +1,4 @@`") };
    let mut hunk = Hunk { start, old: Vec::new(), new: Vec::new() };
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
    Ok(hunk)
}

fn start_of(header: &str) -> Option<usize> {
    let (_, span) = header.strip_prefix("@@ -")?.strip_suffix(" @@")?.split_once(" +")?;
    let (start, length) = span.split_once(',').unwrap_or((span, "1"));
    // A span counts from 1, unless it is empty.
    start.parse::<usize>().ok()?.checked_sub(usize::from(length.parse::<usize>().ok()? > 0))
}
