//! The last touches to a block: its columns' numbers, and what each scan and limit can leave unread.

use ahash::AHashMap;

use super::Optimizer;
use crate::error::Result;
use crate::query::syntax::Columns;
use crate::sql::bind::unfollowed_column;
use crate::sql::error::unexpected_type;
use crate::sql::plan::{Bound, Column, Cover, Expr, Limit, PartMut, Permissions, Scan, Source, Step, Tree};

/// Numbers columns from 0: those in `first`, and then the others as `rename` meets them. So equal plans come out
/// the same, whichever query they stand in. Gives how many there are.
pub fn renumber(first: &[Column], rename: impl FnOnce(&mut dyn FnMut(Column) -> Column)) -> usize {
    let mut numbers: AHashMap<Column, Column> = first.iter().copied().zip((0..).map(Column)).collect();
    rename(&mut |column| {
        let next = Column(numbers.len() as u32);
        *numbers.entry(column).or_insert(next)
    });
    numbers.len()
}

impl Optimizer<'_> {
    pub(super) fn finish(&self, tree: &mut (impl Tree + ?Sized)) -> Result<()> {
        let mut result = Ok(());
        tree.parts_mut(&mut |part| match part {
            _ if result.is_err() => {}
            PartMut::Expr(expr) => result = self.finish(expr),
            PartMut::Steps(steps) => result = self.finish(&mut steps[..]),
            PartMut::Step(step) => result = self.finish_step(step),
            PartMut::Read(_) | PartMut::Define(_) => {}
        });
        result
    }

    fn finish_step(&self, step: &mut Step) -> Result<()> {
        self.finish(step)?;
        match step {
            Step::Scan(scan) => {
                self.check_followed(scan)?;
                scan.cover = Cover::of(scan);
                scan.fields = fields_of(scan);
            }
            Step::Limit(limit) => limit.bound = bound_of(limit),
            _ => {}
        }
        Ok(())
    }

    fn check_followed(&self, scan: &Scan) -> Result<()> {
        let Some(missing) = scan.columns.iter().find(|own| own.source == Source::Unfollowed) else {
            return Ok(());
        };
        let relation = self.schema.relations.get(&scan.relation).ok_or_else(unexpected_type)?;
        Err(unfollowed_column(relation, &missing.name))
    }
}

fn fields_of(scan: &Scan) -> Columns {
    Columns::named(scan.columns.iter().filter_map(|own| match &own.source {
        Source::Field(name, _) => Some(name.clone()),
        Source::RowKey | Source::Unfollowed => None,
    }))
}

fn bound_of(limit: &Limit) -> Option<Bound> {
    let [Step::Scan(scan), rest @ ..] = &limit.input[..] else {
        return None;
    };
    let shows_all_rows = scan.permissions == Permissions::None
        && scan.condition == Expr::TRUE
        && rest.iter().all(|step| matches!(step, Step::Compute(..)));
    let is_of_scan = |expr: &Expr| expr.free().iter().all(|column| scan.column(*column).is_some());
    let value_of = |column: Column| {
        let computed = rest.iter().find_map(|step| match step {
            Step::Compute(own, value) if *own == column => Some(value.clone()),
            _ => None,
        });
        let value = computed.unwrap_or(Expr::Column(column));
        // It is worked out before the row has been tested.
        let is_harmless = value.is_leakproof() || (shows_all_rows && !value.can_fail() && !value.has_subquery());
        (is_of_scan(&value) && is_harmless).then_some(value)
    };
    let keys: Vec<_> = limit
        .order
        .iter()
        .map_while(|key| Some((key.clone(), value_of(key.column)?)))
        .collect();
    (!keys.is_empty() && limit.count != Expr::NULL).then_some(Bound(keys))
}
