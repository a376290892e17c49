//! Checks a view's query, fills the view, and evaluates it again when a definition that it rests on changes.

use std::collections::BTreeSet;

use super::propagate::Pending;
use super::{Maintenance, Writer, listed};
use crate::catalog::{Address, Catalog, Class, Entry, Place, Space, Table, ViewSources};
use crate::error::{Result, bail};
use crate::execute::Runner;
use crate::plan::group::Grouping;
use crate::query::syntax::{DefineTable, Definition, Select};
use crate::query::{Inputs, Scope};
use crate::store::{KeyRange, Rows};
use crate::value::Text;

impl Runner<'_> {
    /// Refuses a query that cannot be kept as a view.
    pub(in crate::execute) fn check_view(&self, definition: &DefineTable, scope: &Scope) -> Result<()> {
        let Some(select) = &definition.view else { return Ok(()) };
        let name = &definition.name;
        let catalog = self.rows.catalog();
        if reads(&catalog, self.place(), select, name) {
            bail!("The view '{name}' would read itself: views cannot form a cycle");
        }
        let inputs = inputs(&catalog, self.place(), select);
        if inputs.writes {
            bail!("A view cannot write. Use an event");
        }
        if inputs.reads_identity() {
            bail!("A view is the same for everyone, so it cannot read $auth or the session. Use its PERMISSIONS");
        }
        if let Some(grouping) = Grouping::of_view(select)?
            && let Some(collected) = grouping.collected()
        {
            bail!(
                "A view cannot keep every value of `{collected}` in a group. Group by it, or use count, math::sum, mean, min, max, stddev or variance, or time::min or max"
            );
        }
        if select.tables().collect::<BTreeSet<_>>().len() < select.from.len() {
            bail!("A view's FROM can name a table only once");
        }
        for source in select.tables() {
            // An export goes by names, so a view may come before its source.
            let source = if self.caller.importing {
                self.ensure_table(source, scope)?
            } else {
                self.table(source)?
            };
            if source.mirror.is_some() && select.from.len() > 1 {
                bail!(
                    "A view of the mirror '{}' can have no other table in its FROM",
                    source.name()
                );
            }
        }
        Ok(())
    }

    /// Follows a change to the definition at `address`, which was `old`.
    pub(in crate::execute) fn redefine_views(
        &self,
        address: &Address,
        old: Option<&Entry>,
        scope: &Scope,
    ) -> Result<()> {
        if !matches!(address.class, Class::Table | Class::Function | Class::Param) {
            return Ok(());
        }
        let transaction = self.transaction(scope)?;
        let place = &address.place;
        let catalog = transaction.catalog();
        let mut has_views = !listed(transaction, place).is_empty();
        let table = catalog.at(address).and_then(Entry::as_table);
        has_views |= table.is_some_and(|table| table.definition.view.is_some());
        if !has_views {
            return Ok(());
        }
        if address.class == Class::Table {
            let views = ViewSources::all(&catalog, place);
            if table.is_none()
                && let Some(reader) = views.iter().find(|view| view.sources.contains(&address.name))
            {
                bail!(
                    "Table '{}' cannot be removed while the view '{}' reads it. Remove the view first",
                    address.name,
                    reader.view
                );
            }
            if *listed(transaction, place) != *views {
                // Read as a range, so that the list cannot miss a change that is made meanwhile.
                drop(transaction.scan(&KeyRange::space(Space::CATALOG), false));
                let entry = (!views.is_empty()).then(|| Entry::Views(views.into()));
                transaction.put_entry(&place.address(Class::Views, ""), entry.as_ref())?;
            }
        }
        let limits = (self.settings, scope.budget());
        Maintenance::run(transaction, place, limits, Writer::Statement, |views| {
            views.redefined(address, old)?;
            views.propagate(Vec::new()).map(drop)
        })
    }
}

impl Maintenance<'_> {
    /// Notes which views the next `propagate` must evaluate afresh.
    pub(super) fn redefined(&self, address: &Address, old: Option<&Entry>) -> Result<()> {
        let catalog = self.transaction.catalog();
        let new = catalog.at(address);
        let state = |entry: Option<&Entry>| entry.and_then(Entry::as_table).and_then(|table| table.view_state);
        if state(new) != state(old)
            && new.is_some_and(Entry::is_whole)
            && let Some(at) = self.views.iter().position(|listed| listed.view == address.name)
        {
            self.progress.borrow_mut().ask_for(at, Pending::Fill);
        }
        if !reads_alike(old, new) {
            self.refresh_readers_of(address)?;
        }
        Ok(())
    }
}

/// Whether whatever reads this definition gets the same from both versions. It goes by their text, where `1` is not `1.0`.
fn reads_alike(old: Option<&Entry>, new: Option<&Entry>) -> bool {
    let computed = |table: &Table| -> Vec<String> {
        let fields = table.computed().cloned().map(Definition::Field);
        fields.map(|field| field.to_string()).collect()
    };
    let text = |entry: &Entry| entry.definitions().first().map(|(own, _)| own.to_string());
    match (old, new) {
        (Some(Entry::Table(old)), Some(Entry::Table(new))) => {
            old.space == new.space
                && old.is_whole() == new.is_whole()
                && computed(old) == computed(new)
                && old.steps_alike(new)
                && old.searches_alike(new)
        }
        (Some(old), Some(new)) => text(old) == text(new),
        _ => false,
    }
}

fn inputs(catalog: &Catalog, place: &Place, select: &Select) -> Inputs {
    let mut inputs = Inputs::default();
    inputs.add_clauses(select, &|name| catalog.function(place, name));
    inputs.tables.extend(select.tables().cloned());
    inputs
}

/// Whether a query names this table, or a view that leads to it.
fn reads(catalog: &Catalog, place: &Place, select: &Select, table: &Text) -> bool {
    let mut named = inputs(catalog, place, select).tables;
    let mut visited = BTreeSet::new();
    while let Some(name) = named.difference(&visited).next().cloned() {
        if name == *table {
            return true;
        }
        // Also a view that is still being built, which `Catalog::table` hides.
        let source = catalog.get(place, Class::Table, &name).and_then(Entry::as_table);
        if let Some(select) = source.and_then(|source| source.definition.view.as_ref()) {
            named.extend(inputs(catalog, place, select).tables);
        }
        visited.insert(name);
    }
    false
}
