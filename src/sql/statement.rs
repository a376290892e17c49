//! Compiles a query for a role, and keeps the result for the next user who sends it.

use std::sync::{Arc, LazyLock, Weak};

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::bind::{Binder, Reader, parameter_column};
use super::description::Description;
use super::error::{self, fail};
use super::eval::Plain;
use super::optimize::{Optimized, Optimizer, renumber};
use super::parse::{parse_query, without_limit};
use super::plan::{Block, Column, Expr, Row, SETTINGS, Step, Steps, Tree, digest_of};
use super::scalar::{Datum, Field, Json, Type};
use super::wire::{self, Shape};
use crate::budget::Budget;
use crate::catalog::postgres::Schema;
use crate::catalog::{Catalog, Identity, Place, Table};
use crate::error::{Cause, Error, Result};
use crate::meter::HeapMark;
use crate::query::syntax::Sql;
use crate::value::{Text, Value};

const CACHE_BYTES: u64 = 64 << 20;
const EXPECTED_STATEMENTS: usize = 1024;

/// A query, ready to be run for any user who has its role.
pub struct Statement {
    pub columns: Arc<[Field]>,
    /// It has an ORDER BY, or takes one from a subquery.
    pub is_ordered: bool,
    /// Its rows have the bytes that they sort by, those that tell them apart, and then the columns.
    pub block: Arc<Block>,
    /// About how many bytes it takes.
    pub weight: usize,
    parameters: Vec<Type>,
    /// The block's arguments. Their frame starts with the user's settings and the parameters.
    constants: Vec<Expr>,
    width: usize,
    /// The cache finds it by the catalog's address, which this keeps from being used again.
    _catalog: Weak<Catalog>,
}

/// A statement as one user has asked for it.
pub struct Request {
    pub block: Arc<Block>,
    pub args: Row,
    pub shape: Shape,
}

/// The definitions that a query is compiled against, and whose rights it has.
pub struct Viewpoint<'a> {
    catalog: &'a Arc<Catalog>,
    place: &'a Place,
    pub schema: &'a Arc<Schema>,
    reader: Reader,
    user_name: Text,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    catalog: usize,
    place: Place,
    reader: Reader,
    user_name: Text,
    source: Source,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Source {
    Query(Arc<str>),
    PoliciesOf(Text),
}

#[derive(Clone)]
struct Weights;

impl Weighter<Key, Arc<Statement>> for Weights {
    fn weight(&self, _: &Key, statement: &Arc<Statement>) -> u64 {
        statement.weight as u64
    }
}

static COMPILED: LazyLock<Cache<Key, Arc<Statement>, Weights>> =
    LazyLock::new(|| Cache::with_weighter(EXPECTED_STATEMENTS, CACHE_BYTES, Weights));

impl<'a> Viewpoint<'a> {
    pub fn of(catalog: &'a Arc<Catalog>, place: &'a Place, identity: &Identity) -> Result<Self> {
        identity.require_access(place)?;
        let Some(schema) = catalog.schema(place) else {
            let message = "PostgreSQL's tables have not been copied yet. Try again";
            return Err(Error::new(Cause::Unavailable, message));
        };
        let role = identity.postgres.as_ref().map(|user| &user.role);
        let reader = match role {
            _ if identity.is_system() => Reader::System,
            _ if !schema.applies_permissions => Reader::Rules,
            Some(role) if let Some((oid, _)) = schema.role_named(role) => Reader::Role(oid),
            Some(role) => fail!(
                error::INSUFFICIENT_PRIVILEGE,
                "permission denied: role \"{role}\" does not exist"
            ),
            None => fail!(
                error::INSUFFICIENT_PRIVILEGE,
                "permission denied: this session has no PostgreSQL role. Give its provider `roles`, or set `auth.guest_role`"
            ),
        };
        Ok(Self {
            catalog,
            place,
            schema,
            reader,
            user_name: role.cloned().unwrap_or_else(|| "lqrouter".into()),
        })
    }

    pub fn reader(&self) -> Reader {
        self.reader
    }

    pub fn compile(&self, text: &Arc<str>, budget: &Budget) -> Result<Arc<Statement>> {
        self.cached(Source::Query(text.clone()), budget, |binder| {
            let select = parse_query(text, budget.limits)?;
            bind_query(binder, &select).map_err(|error| with_character_position(error, text))
        })
    }

    pub fn prepare(&self, sql: &Sql, identity: &Identity, budget: &Budget) -> Result<Request> {
        let statement = self.compile(&sql.text, budget)?;
        let shape = Shape {
            columns: statement.columns.clone(),
            as_arrays: sql.as_arrays,
            is_ordered: statement.is_ordered,
            // A row keeps its key when the window grows.
            salt: digest_of(&(&self.schema.salt, without_limit(&sql.text))),
        };
        if !sql.as_arrays {
            Shape::check_names(&shape.columns)?;
        }
        Ok(Request {
            block: statement.block.clone(),
            args: statement.arguments(identity, &sql.values, budget)?,
            shape,
        })
    }

    /// The types of a query's parameters and columns. It fails if the query does not compile.
    pub fn describe(&self, text: &str, budget: &Budget) -> Result<Description> {
        let statement = self.compile(&text.into(), budget)?;
        Shape::check_names(&statement.columns)?;
        // The optimizer rearranges the steps, so they are bound afresh.
        let mirrors = |name: &Text| self.mirror(name);
        let mut binder = Binder::new(self.schema, &mirrors, self.reader, self.user_name.clone(), budget);
        let bound = bind_query(&mut binder, &parse_query(text, budget.limits)?)?;
        let outputs = &bound.outputs[bound.outputs.len() - bound.columns.len()..];
        let parameters = statement.parameters.clone();
        Ok(Description::of(&bound.steps, parameters, bound.columns, outputs))
    }

    fn mirror(&self, name: &Text) -> Option<Arc<Table>> {
        let table = self.catalog.table(self.place, name);
        table.filter(|table| table.mirror.is_some()).cloned()
    }

    /// A scan of a mirror under its policies, with no columns. It fails unless the role may select some column of it.
    pub fn policies_of(&self, mirror: &Text, budget: &Budget) -> Result<Arc<Statement>> {
        self.cached(Source::PoliciesOf(mirror.clone()), budget, |binder| {
            let Some((oid, _)) = self.schema.mirrored_as(mirror) else {
                fail!(
                    error::INSUFFICIENT_PRIVILEGE,
                    "permission denied for table {mirror}, which is not yet copied"
                );
            };
            Ok(Bound {
                steps: binder.rows_of_table(oid)?.steps,
                outputs: Vec::new(),
                columns: Vec::new(),
                is_ordered: false,
            })
        })
    }

    fn cached(
        &self,
        source: Source,
        budget: &Budget,
        bind: impl FnOnce(&mut Binder) -> Result<Bound>,
    ) -> Result<Arc<Statement>> {
        let key = Key {
            catalog: Arc::as_ptr(self.catalog).addr(),
            place: self.place.clone(),
            reader: self.reader,
            user_name: self.user_name.clone(),
            source,
        };
        // Nobody waits for another's compilation, since the router's one thread may be asking.
        if let Some(statement) = COMPILED.get(&key) {
            return Ok(statement);
        }
        let heap = HeapMark::here();
        let mut statement = self.build(budget, bind)?;
        statement.weight += heap.growth();
        if let Source::Query(text) = &key.source {
            statement.weight += text.len();
        }
        let statement = Arc::new(statement);
        COMPILED.insert(key, statement.clone());
        Ok(statement)
    }

    fn build(&self, budget: &Budget, bind: impl FnOnce(&mut Binder) -> Result<Bound>) -> Result<Statement> {
        let mirrors = |name: &Text| self.mirror(name);
        let mut binder = Binder::new(self.schema, &mirrors, self.reader, self.user_name.clone(), budget);
        let bound = bind(&mut binder)?;
        let mut optimizer = Optimizer {
            schema: self.schema,
            budget,
            width: binder.width,
        };
        let Optimized { block, mut constants } = optimizer.optimize(bound.steps, &bound.outputs)?;
        let parameters: Vec<Type> = binder
            .parameters
            .into_iter()
            .map(|own| own.unwrap_or(Type::Text))
            .collect();
        let inputs: Vec<Column> = [SETTINGS]
            .into_iter()
            .chain((1..=parameters.len()).map(parameter_column))
            .collect();
        let width = renumber(&inputs, |new| {
            constants.iter_mut().for_each(|constant| constant.rename(new))
        });
        Ok(Statement {
            columns: bound.columns.into(),
            is_ordered: bound.is_ordered,
            block,
            weight: size_of::<Statement>(),
            parameters,
            constants,
            width,
            _catalog: Arc::downgrade(self.catalog),
        })
    }
}

struct Bound {
    steps: Steps,
    outputs: Vec<Column>,
    columns: Vec<Field>,
    is_ordered: bool,
}

fn bind_query(binder: &mut Binder, select: &pg_query::protobuf::SelectStmt) -> Result<Bound> {
    let mut relation = binder.statement(select)?;
    let columns = binder.materialize(&mut relation)?;
    let mut outputs = Vec::new();
    for keys in [&relation.order, &relation.identity] {
        let column = binder.new_column();
        relation.steps.push(Step::Compute(column, Expr::key(keys)));
        outputs.push(column);
    }
    outputs.extend(columns);
    let fields = relation.outputs.into_iter().map(|output| Field {
        name: output.name,
        data_type: output.value.data_type,
    });
    Ok(Bound {
        columns: fields.collect(),
        is_ordered: !relation.order.is_empty(),
        steps: relation.steps,
        outputs,
    })
}

/// The binder counts bytes.
fn with_character_position(error: Error, text: &str) -> Error {
    let Cause::Sql {
        position: Some(position),
        ..
    } = error.cause()
    else {
        return error;
    };
    let before = text.get(..*position as usize - 1).unwrap_or_default();
    error::at_position(&error, Some(before.chars().count() as u32 + 1))
}

impl Statement {
    /// The block's arguments for these values of `$1`, `$2` and so on. They have all that it knows of the user.
    pub fn arguments(&self, identity: &Identity, values: &[Value], budget: &Budget) -> Result<Row> {
        if values.len() != self.parameters.len() {
            fail!(
                error::PROTOCOL_VIOLATION,
                "The query has {} parameters, but {} values were given",
                self.parameters.len(),
                values.len()
            );
        }
        let mut frame = vec![settings_of(identity)];
        for (place, (value, data_type)) in values.iter().zip(&self.parameters).enumerate() {
            let datum = wire::parameter(value, data_type, budget);
            frame.push(datum.map_err(|error| error.context(format_args!("In the value of ${}", place + 1)))?);
        }
        frame.resize(self.width, Datum::Null);
        let environment = Plain(budget);
        let constants = self.constants.iter();
        constants
            .map(|constant| constant.eval_ahead(&mut frame, &environment))
            .collect()
    }
}

fn settings_of(identity: &Identity) -> Datum {
    let mut settings = vec![("timezone", "UTC")];
    if let Some(user) = &identity.postgres {
        settings.push(("role", &user.role));
        settings.extend(
            user.settings
                .iter()
                .map(|(name, value)| (name.as_str(), value.as_str())),
        );
    }
    let entries = settings
        .into_iter()
        .map(|(name, value)| (name.into(), Json::String(value.into())));
    Json::Object(entries.collect()).into()
}
