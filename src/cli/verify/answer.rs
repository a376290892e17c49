//! What each side answers, and how two answers differ.

use std::collections::BTreeMap;

use crate::cli::text::counted;

/// The SQLSTATE of `permission denied`.
pub const DENIED: &str = "42501";
const MOST_SHOWN: usize = 20;

pub enum Answer {
    /// Each as JSON with its keys sorted, so that equal rows are equal text.
    Rows(Vec<String>),
    Refusal(Refusal),
}

#[derive(Clone)]
pub struct Refusal {
    pub message: String,
    pub is_denial: bool,
}

/// PostgreSQL's answer, and what else it could have answered.
pub struct Reference {
    pub answer: Answer,
    /// Under ORDER BY: the runs of rows that tie, in order. The last goes on past a LIMIT.
    pub ties: Option<Vec<Vec<String>>>,
    /// Whether a LIMIT or an OFFSET may cut through rows that have no order, in a way that `ties` does not cover.
    pub may_cut_ties: bool,
}

/// `None` if they agree.
pub fn difference(ours: &Answer, theirs: &Reference) -> Option<String> {
    match (ours, &theirs.answer) {
        (Answer::Refusal(ours), Answer::Refusal(theirs)) if ours.is_denial && theirs.is_denial => None,
        (Answer::Rows(ours), Answer::Rows(rows)) => rows_difference(ours, rows, theirs),
        (ours, theirs) => Some(summaries(ours, theirs)),
    }
}

fn summaries(ours: &Answer, theirs: &Answer) -> String {
    let summary = |answer: &Answer| match answer {
        Answer::Rows(rows) => counted(rows.len(), "row"),
        Answer::Refusal(refusal) => refusal.message.clone(),
    };
    format!("lqrouter:   {}\nPostgreSQL: {}", summary(ours), summary(theirs))
}

fn rows_difference(ours: &[String], theirs: &[String], reference: &Reference) -> Option<String> {
    let misplaced = reference.ties.as_ref().map(|ties| first_misplaced(ours, ties));
    if ours.len() == theirs.len() && misplaced == Some(None) {
        return None;
    }
    let mut lines = Vec::new();
    for (side, own, other) in [("lqrouter", ours, theirs), ("PostgreSQL", theirs, ours)] {
        let extra = surplus(own, other);
        let shown = extra.iter().take(MOST_SHOWN);
        lines.extend(shown.map(|row| format!("only in {side}: {row}")));
        if extra.len() > MOST_SHOWN {
            lines.push(format!("only in {side}: {} more", extra.len() - MOST_SHOWN));
        }
    }
    if lines.is_empty() {
        let at = misplaced??;
        return Some(format!(
            "The same rows, in another order. Row {} is\nin lqrouter:   {}\nin PostgreSQL: {}",
            at + 1,
            ours[at],
            theirs[at]
        ));
    }
    if reference.may_cut_ties && ours.len() == theirs.len() {
        lines.push("If LIMIT or OFFSET cuts through rows that have no order, both may be right. End ORDER BY with a unique key.".into());
    }
    Some(lines.join("\n"))
}

/// The first place where a row is not one of those that tie for it.
fn first_misplaced(ours: &[String], ties: &[Vec<String>]) -> Option<usize> {
    let mut rows = ours.iter().enumerate();
    for tied in ties {
        let mut left = counts(tied);
        for (at, row) in rows.by_ref().take(tied.len()) {
            if !take_one(&mut left, row) {
                return Some(at);
            }
        }
    }
    rows.next().map(|(at, _)| at)
}

/// The rows of `own` that are left when each of `other` has taken an equal one away.
fn surplus<'a>(own: &'a [String], other: &[String]) -> Vec<&'a String> {
    let mut left = counts(other);
    own.iter().filter(|row| !take_one(&mut left, row)).collect()
}

fn counts(rows: &[String]) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    for row in rows {
        *counts.entry(row.as_str()).or_default() += 1;
    }
    counts
}

fn take_one(counts: &mut BTreeMap<&str, usize>, row: &str) -> bool {
    let count = counts.get_mut(row).filter(|count| **count > 0);
    count.map(|count| *count -= 1).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a row, and spaces part the runs that tie.
    fn compare(ours: &str, theirs: &str, ties: Option<&str>) -> Option<String> {
        let rows = |letters: &str| letters.chars().map(String::from).collect::<Vec<_>>();
        let reference = Reference {
            answer: Answer::Rows(rows(theirs)),
            ties: ties.map(|ties| ties.split(' ').map(rows).collect()),
            may_cut_ties: false,
        };
        difference(&Answer::Rows(rows(ours)), &reference)
    }

    #[test]
    fn rows_are_multisets_and_only_ties_may_differ_in_order() {
        assert_eq!(compare("aba", "aab", None), None);
        assert_eq!(
            compare("abb", "aab", None).unwrap(),
            "only in lqrouter: b\nonly in PostgreSQL: a"
        );
        assert_eq!(compare("bad", "abc", Some("ab cd")), None);
        assert!(compare("acb", "abc", Some("ab cd")).unwrap().contains("Row 2"));
        assert!(
            compare("abcd", "abc", Some("ab cd"))
                .unwrap()
                .contains("only in lqrouter: d")
        );
        assert!(
            compare("ab", "abc", Some("ab cd"))
                .unwrap()
                .contains("only in PostgreSQL: c")
        );
    }
}
