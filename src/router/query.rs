//! A subscription's query, and the two digests of it: the key under which it may share a watcher, and the
//! handle under which a client may resume it.

use std::sync::Arc;

use crate::catalog::{Catalog, Class, Footprint, IdentityParts};
use crate::error::{Result, bail};
use crate::execute::{Caller, Request, Runner};
use crate::plan::names::{check_columns, check_from};
use crate::query::syntax::{Definition, Expr, Live, Select, without_text};
use crate::query::{Inputs, Kind, PROTECTED_PARAMS, is_change_param};
use crate::sql::parse::without_constants;
use crate::value::digest::{Digest, sha256};
use crate::value::{Object, Text, Value, cbor};

#[derive(Clone)]
pub struct Query {
    pub live: Arc<Live>,
    /// Only those that the query, or a function or computed field that it uses, may read.
    pub vars: Object,
    pub caller: Caller,
    /// Empty for a commit feed, and for SQL.
    pub table: Text,
}

fn inputs(live: &Live, vars: &Object, catalog: &Catalog, caller: &Caller) -> Inputs {
    let (mut inputs, functions) = (Inputs::default(), |name: &str| catalog.function(&caller.place, name));
    match live {
        Live::Plain(select) | Live::Sync(select) => inputs.add_clauses(select, &functions),
        Live::Changes(changes) => {
            let numbers = changes
                .partition
                .iter()
                .flat_map(|partition| [&partition.index, &partition.count]);
            numbers
                .chain(&changes.filter)
                .for_each(|expr| inputs.add(expr, &functions));
        }
        Live::Sql(_)
            if catalog
                .schema(&caller.place)
                .is_some_and(|schema| schema.applies_permissions) => {}
        // It is under the rules of whichever mirrors it reads.
        Live::Sql(_) => {
            let mirrors = catalog.tables(&caller.place).filter(|table| table.mirror.is_some());
            inputs.tables.extend(mirrors.map(|table| table.name().clone()));
        }
    }
    for (_, value) in vars.iter() {
        inputs.add_closures(value, &functions);
    }
    inputs
}

fn refuse_writes(inputs: &Inputs) -> Result<()> {
    if inputs.writes {
        bail!("A live query cannot write");
    }
    Ok(())
}

impl Query {
    pub fn new(request: &Request, runner: &Runner, catalog: &Catalog) -> Result<Self> {
        let table = match &*request.live {
            Live::Plain(select) | Live::Sync(select) => match runner.scope(&request.vars).eval(&select.from[0])? {
                Value::Table(name) => name,
                _ if let Err(error) = check_from(select, runner) => return Err(error),
                other => bail!(
                    "A live query runs on a table, not on {}. To follow one record, add WHERE id = …",
                    other.brief()
                ),
            },
            Live::Changes(_) | Live::Sql(_) => Text::default(),
        };
        if let Live::Plain(select) = &*request.live
            && let Some(mirror) = catalog
                .table(&request.caller.place, &table)
                .filter(|table| table.mirror.is_some())
        {
            check_columns(select, mirror, &runner.scope(&request.vars))?;
        }
        let inputs = inputs(&request.live, &Object::default(), catalog, &request.caller);
        refuse_writes(&inputs)?;
        let is_plain = matches!(*request.live, Live::Plain(_));
        // Computed fields read the caller's variables too. Rules do not, so they are left out.
        let inputs = if request.vars.is_empty() {
            inputs
        } else {
            Footprint::of(catalog, &request.caller.place, &table, inputs, false).possible
        };
        let vars = request
            .vars
            .iter()
            .filter(|(name, _)| inputs.uses(name) && !(is_plain && is_change_param(name) && name != "input"));
        let mut vars: Vec<_> = vars.cloned().collect();
        // There may be a million of these, and each is kept for as long as its subscription.
        vars.shrink_to_fit();
        let vars = Object::from(vars);
        if vars.iter().any(|(_, value)| value.holds_closure()) {
            refuse_writes(&self::inputs(&request.live, &vars, catalog, &request.caller))?;
        }
        Ok(Self {
            live: request.live.clone(),
            vars,
            caller: request.caller.clone(),
            table,
        })
    }

    pub fn select(&self) -> Option<&Arc<Select>> {
        match &*self.live {
            Live::Plain(select) | Live::Sync(select) => Some(select),
            Live::Changes(_) | Live::Sql(_) => None,
        }
    }

    pub fn filter(&self) -> Option<&Expr> {
        self.select()?.filter.as_ref()
    }

    /// Its text for a log, without the constants in it.
    pub fn redacted(&self) -> String {
        match &*self.live {
            Live::Sql(sql) => format!("LIVE {}", without_constants(&sql.text)),
            live => without_text(live),
        }
    }

    /// About how many bytes it takes.
    pub fn weight(&self) -> usize {
        self.vars.weight() + self.live.weight()
    }

    pub fn is_sync(&self) -> bool {
        matches!(*self.live, Live::Sync(_) | Live::Sql(_))
    }

    /// The name of its durable cursor.
    pub fn cursor(&self) -> Option<&Text> {
        match &*self.live {
            Live::Changes(changes) => changes.cursor.as_ref(),
            _ => None,
        }
    }

    pub fn footprint(&self, catalog: &Catalog) -> Footprint {
        Footprint::of(
            catalog,
            &self.caller.place,
            &self.table,
            inputs(&self.live, &self.vars, catalog, &self.caller),
            !self.caller.identity.is_system(),
        )
    }

    /// Whether definitions other than its table's can change what it gives.
    pub fn reads_other_tables(&self, footprint: &Footprint) -> bool {
        let inputs = &footprint.inputs;
        // A rule does not see the query's variables, so any param but the session's may be a defined one.
        let may_be_defined = |name: &str| {
            !PROTECTED_PARAMS.contains(&name) && (self.vars.get(name).is_none() || !self.caller.identity.is_system())
        };
        let names_params = inputs.params.iter().any(|(name, _)| may_be_defined(name));
        let reads_definitions = !inputs.functions.is_empty() || names_params || footprint.meets_policies;
        inputs.records || reads_definitions || self.table.is_empty()
    }

    /// Whether it has to wait for a copy, as far as can be told without evaluating it.
    ///
    /// A result finds out the rest as it reads. A plain query or a feed cannot stop within a slice, so it
    /// waits if it might read a held table at all. A feed's own tables are only silent until their `RESET`.
    pub fn is_held(&self, catalog: &Catalog) -> bool {
        let Caller { identity, place, .. } = &self.caller;
        if !catalog.has_held() {
            return false;
        }
        if catalog.is_user_held(identity) || catalog.is_held_by_name(place, &self.table) {
            return true;
        }
        if self.is_sync() || !catalog.has_held_in(place) {
            return false;
        }
        let footprint = self.footprint(catalog);
        let Live::Changes(changes) = &*self.live else {
            return footprint.possible.records || footprint.meets_policies;
        };
        // WHERE may read a computed field of any table, and that may follow a link.
        let has_computed = catalog.tables(place).any(|table| table.computed().next().is_some());
        let mut partition_paths = changes.partition.iter().flat_map(|partition| &partition.by);
        footprint.inputs.records
            || (has_computed && changes.filter.is_some())
            || partition_paths.any(|path| path.len() > 1)
    }

    pub fn kind_name(&self) -> &'static str {
        match *self.live {
            Live::Plain(_) => "plain",
            Live::Sync(_) | Live::Sql(_) => "sync",
            Live::Changes(_) => "changes",
        }
    }

    pub fn reads_only_mirrors(&self, catalog: &Catalog) -> bool {
        let inputs = self.footprint(catalog).inputs;
        let listed = if let Live::Changes(changes) = &*self.live {
            Some(&changes.tables)
        } else {
            None
        };
        // A link may lead to any table.
        let may_read = |name: &Text| {
            inputs.records
                || inputs.tables.contains(name)
                || listed.is_some_and(|listed| listed.is_empty() || listed.contains(name))
        };
        catalog
            .tables(&self.caller.place)
            .all(|table| table.mirror.is_some() || !may_read(table.name()))
    }

    /// Equal for queries that get the same frames, as long as the definitions read no more of an identity than `identity_parts`.
    pub fn key(&self, identity_parts: &IdentityParts) -> u128 {
        self.digest(identity_parts, Value::None)
    }

    /// Like the key, with who it is and with the definitions that it is known to use.
    pub fn handle(&self, catalog: &Catalog, footprint: &Footprint) -> u128 {
        let (place, inputs) = (&self.caller.place, &footprint.inputs);
        let named = inputs
            .tables
            .iter()
            .map(|name| (Class::Table, name))
            .chain(inputs.functions.iter().map(|name| (Class::Function, name)));
        let entries = named
            .chain(inputs.params.iter().map(|(name, _)| (Class::Param, name)))
            .filter_map(|(class, name)| catalog.get(place, class, name));
        let analyzers = entries
            .clone()
            .filter_map(|entry| entry.as_table()?.analyzers_as_text());
        // An event changes no result, nor does an index unless it is for search. Spaces differ between the sidecars of one database.
        let changes_results = |definition: &Definition| match definition {
            Definition::Index(index) => index.search.is_some(),
            Definition::Event(_) => false,
            _ => true,
        };
        let definitions = entries
            .flat_map(|entry| entry.definitions())
            .filter(|(definition, _)| changes_results(definition));
        let schema = catalog.schema(place).filter(|_| footprint.meets_policies);
        let texts = definitions
            .map(|(definition, _)| definition.to_string())
            .chain([self.caller.identity.actor.to_string()])
            .chain(schema.map(|schema| schema.lineage.to_string()));
        self.digest(
            &footprint.identity_parts,
            texts.map(Value::from).chain(analyzers).collect(),
        )
    }

    fn digest(&self, identity_parts: &IdentityParts, more: Value) -> u128 {
        // A value that was guessed from JSON text acts as that text against a string field.
        let spelled = self
            .vars
            .iter()
            .flat_map(|(_, value)| value.elements())
            .map(|value| Value::from(value.as_text().filter(|_| !Kind::String.holds(value))));
        let parts = crate::object! {
            "namespace" => self.caller.place.namespace.clone(),
            "database" => self.caller.place.database.clone(),
            "table" => self.table.clone(),
            "query" => self.live.to_string(),
            "vars" => self.vars.clone(),
            "spelled" => spelled.chain(identity_marks(&self.vars)).collect::<Value>(),
            "identity" => identity_parts.project(&self.caller.identity, &self.caller.place),
            "more" => more,
        };
        let mut bytes = Vec::with_capacity(parts.weight());
        cbor::store(&parts, &mut bytes);
        u128::from_be_bytes(sha256(&bytes))
    }
}

/// Which parts of the variables came from an identity or a mirror, by their places. Those compare differently, but encode alike.
fn identity_marks(vars: &Object) -> Vec<Value> {
    let mut marks = Vec::new();
    let mut place = 0usize;
    Value::from(vars.clone()).any_part(&mut |part| {
        if part.is_of_identity() {
            marks.push(place.into());
        }
        if part.marks().of_mirror {
            marks.push(vec![place.into(), i64::from(part.marks().bits()).into()].into());
        }
        // A closure encodes as its text alone.
        if let Value::Closure(_) = part {
            let mut digest = Digest::default();
            digest.value(part);
            marks.push(digest.finish().to_string().into());
        }
        place += 1;
        false
    });
    marks
}
