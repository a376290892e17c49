//! Folds a SYNC query and says what it listens for.
//!
//! A row that its filings do not admit is not in the result, and stays out until it changes, the fold
//! changes, or a link that the filing itself follows changes. So such rows need no record of their own.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::side::Side;
use crate::catalog::{Catalog, Place, Table};
use crate::error::{Result, unless_row_fails};
use crate::execute::{Clock, Selection, Trace, Watch};
use crate::query::syntax::Expr;
use crate::query::{Cover, Kind, Scope, Term, Test};
use crate::router::Moment;
use crate::router::flow::interests::Reader;
use crate::router::flow::{Interests, Work};
use crate::router::index::{Filing, Links};
use crate::value::{Object, Text, Value};

pub fn fold(work: Work, moment: &Moment, interests: &mut Interests) -> Result<Arc<Selection>> {
    let (query, runner) = (work.query, work.runner(&moment.view, Clock::Fixed(moment.time)));
    let (scope, table) = (runner.scope(&query.vars), runner.table(&query.table)?);
    let (selection, reads) = runner.traced(|| Selection::new(&runner, table, query.filter(), &scope));
    let selection = selection?;
    interests.record(Reader::Fold, reads);
    file(
        &selection.table,
        &selection.cover(&runner, &scope),
        moment.view.definitions(),
        &query.caller.place,
        interests,
    );
    Ok(selection.into())
}

/// An alternative is filed under its own fields if one of them is compared for equality. Otherwise a
/// test through a declared link will do, and then changes to the linked table are listened for too.
fn file(table: &Table, cover: &Cover, catalog: &Catalog, place: &Place, interests: &mut Interests) {
    let target = |term: &Term| match table.kind_at(&term.path[..1])? {
        Kind::Record(names) if names.len() == 1 && term.path.len() > 1 => catalog.table(place, &names[0]),
        _ => None,
    };
    let is_followable = |term: &&Term| {
        target(term).is_some_and(|target| !target.is_computed(&term.path[1])) && !term.test.passes(&Value::None)
    };
    let (mut own, mut linked) = (Vec::new(), BTreeMap::<&Text, Vec<&Term>>::new());
    for terms in cover.alternatives() {
        let direct: Vec<Term> = terms.iter().filter(|term| target(term).is_none()).cloned().collect();
        let is_keyed = direct.iter().any(|term| matches!(&term.test, Test::Equals(value) if !matches!(value, Value::Bool(_) | Value::None | Value::Null)));
        match terms.iter().find(is_followable).filter(|_| !is_keyed) {
            Some(term) => linked.entry(&term.path[0]).or_default().push(term),
            None => own.push(Cover::all_of(direct)),
        }
    }
    let mut main = vec![Filing { space: table.space, cover: Cover::any(own), links: Links::None }];
    interests.retain_links(|field| linked.contains_key(field));
    for (field, terms) in linked {
        let Some(target) = target(terms[0]) else { continue };
        let from = |skip: usize| {
            Cover::any(
                terms
                    .iter()
                    .map(|term| Cover::all_of(vec![Term { path: term.path[skip..].into(), test: term.test.clone() }])),
            )
        };
        main.push(Filing {
            space: table.space,
            cover: from(0),
            links: Links::To(Box::new((place.clone(), target.name().clone()))),
        });
        let watches = vec![(Watch { space: target.space, cover: from(1), counted: None }, None)];
        interests.record(Reader::Link(field.clone()), Trace { watches, clock: false });
    }
    interests.set_main(main);
}

/// Covers the rows whose place in the result, or whose reads, a new fold may have changed.
pub fn difference(old: &Side, new: &Side) -> Cover {
    let (was, is) = (old.selection, new.selection);
    if std::ptr::eq(was, is) {
        return Cover::nothing();
    }
    let sight = new.runner.sight(&is.table, &new.scope());
    let (for_rule, for_filter) = (|term: &Term| sight.serves_rule(term), |term: &Term| sight.serves_filter(term));
    let either = |was: &Expr, is: &Expr, usable: &dyn Fn(&Term) -> bool| {
        Cover::any([Cover::of(was, usable), Cover::of(is, usable)])
    };
    let by_rule =
        Cover::of_difference(&was.rule, &is.rule, &for_rule).and(either(&was.filter, &is.filter, &for_filter));
    Cover::any([
        by_rule,
        Cover::of_difference(&was.filter, &is.filter, &for_filter).and(either(&was.rule, &is.rule, &for_rule)),
    ])
}

/// Whether a tally counts this row. Its test is a rule, whose failure hides the row, and then a filter.
pub fn counts(test: &Expr, row: Object, scope: &Scope) -> Result<bool> {
    let row = Value::from(row);
    match test {
        Expr::And(parts) if let [rule, filter] = &parts[..] => {
            Ok(unless_row_fails(scope.on(&row).test(rule))? == Some(true) && scope.on(&row).test(filter)?)
        }
        _ => scope.on(&row).test(test),
    }
}
