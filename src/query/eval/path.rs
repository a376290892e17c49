//! Reads along a path, through objects, arrays, sets and links.

use std::borrow::Cow;

use super::Scope;
use super::origin::{Read, RowField, table_of};
use crate::error::{Result, bail};
use crate::query::syntax::{Columns, Expr, Part, Path, RowPaths};
use crate::query::{functions, parse_path};
use crate::value::{Marks, Object, Range, Regex, Value};

impl Scope<'_> {
    /// From a field, `*` or pick on an array, all the rest of the path applies to each element.
    /// A set is read as the array of its elements, so equal results are all kept.
    pub fn walk(&self, start: &Value, path: &[Part]) -> Result<Value> {
        self.read(start, path).map(|read| self.marked(read))
    }

    /// The same, but it is left to the caller to mark a mirror's value.
    pub(super) fn read<'p>(&self, start: &Value, path: &'p [Part]) -> Result<Read<'p>> {
        let has_mirrors = self.source.has_mirrors();
        let mut field: Option<RowField> = None;
        let mut value = Cow::Borrowed(start);
        let mut last_link = None;
        let is_of_computed_field = self.in_schema && std::ptr::eq(start, self.row) && self.parent.is_none();
        for (at, part) in path.iter().enumerate() {
            if let Value::Record(id, _) = &*value {
                last_link = Some(id.clone());
            }
            if has_mirrors {
                if let (Part::Field(name), Value::Object(fields)) = (part, &*value) {
                    self.check_partial_row(fields, name)?;
                }
                // An object within a stored row is plain data, even if it is a copy of a mirror's row.
                let is_stored = last_link.is_some() || (std::ptr::eq(start, self.row) && !self.on_result);
                let is_copy = |field: &RowField| is_stored && matches!(*value, Value::Object(_)) && self.stores(field);
                match (part, table_of(&value)) {
                    (Part::Field(name), Some(table)) if !field.as_ref().is_some_and(is_copy) => {
                        field = Some(RowField {
                            table: table.clone(),
                            name,
                            is_entered: false,
                        });
                    }
                    (Part::Field(_), _) => field.iter_mut().for_each(|field| field.is_entered = true),
                    (Part::Optional, _) => {}
                    (Part::Index(_) | Part::Last, _) if matches!(*value, Value::Array(_) | Value::Set(_)) => {}
                    _ if field.is_some() => {
                        value = Cow::Owned(self.marked(Read {
                            value: value.into_owned(),
                            field: field.take(),
                        }));
                    }
                    _ => {}
                }
            }
            // Outside a rule, an object with an id may be a subquery's result, which has names of its own.
            let is_row = matches!(*value, Value::Record(..)) || (at == 0 && (self.in_rule || is_of_computed_field));
            value = match (part, value) {
                (Part::Field(name), Cow::Borrowed(whole @ Value::Object(_))) if !whole.is_of_identity() => {
                    Cow::Borrowed(whole.field(name))
                }
                (Part::Optional, value) if value.is_nullish() => {
                    let value = value.into_owned();
                    return Ok(Read { value, field });
                }
                (Part::Step(_), value) => {
                    let reached = self.budget().descend(|| self.walk_steps(&value, &path[at..]))?;
                    let value = part_of(&value, reached);
                    return Ok(Read { value, field: None });
                }
                (Part::Field(_) | Part::Pick(_) | Part::All, value)
                    if matches!(*value, Value::Array(_) | Value::Set(_)) =>
                {
                    let each = self.budget().descend(|| {
                        self.map(value.members(), |item| match (part, item) {
                            (Part::All, Value::Record(..)) | (Part::Field(_) | Part::Pick(_), _) => {
                                self.walk(item, &path[at..])
                            }
                            _ => self.walk(item, &path[at + 1..]),
                        })
                    })?;
                    let value = part_of(&value, each);
                    return Ok(Read { value, field });
                }
                (part, value) => Cow::Owned(part_of(&value, self.step(&value, part)?)),
            };
            if value.is_nullish() && !value.is_mirrored_null() {
                let table = last_link
                    .as_ref()
                    .map_or_else(|| table_of(start), |id| Some(id.table()));
                if is_row
                    && value.is_none()
                    && let Part::Field(name) = part
                {
                    self.check_column(table, name)?;
                }
                value = Cow::Owned(self.missing_in(table, value.into_owned()));
            }
        }
        let value = value.into_owned();
        Ok(Read { value, field })
    }

    fn stores(&self, field: &RowField) -> bool {
        let columns = self.source.columns(&field.table);
        columns.is_some_and(|columns| columns.computed_as(field.name).is_none())
    }

    /// A path that is given as text.
    pub(crate) fn path_from(&self, text: &str) -> Result<Path> {
        let nanos_per_byte = if text.contains('/') {
            Regex::COMPILE_NANOS_PER_BYTE
        } else {
            1000
        };
        self.budget().afford(text.len() * nanos_per_byte)?;
        parse_path(text, self.budget().limits)
    }

    fn step(&self, value: &Value, part: &Part) -> Result<Value> {
        self.budget().step()?;
        Ok(match (part, value) {
            (Part::Optional, _) => value.clone(),
            (Part::Recurse(recursion), _) => self.budget().descend(|| self.recurse(value, recursion))?,
            (Part::Repeat, _) => bail!("`.@` stands only in a recursive path, such as .{{1..3}}.{{ kids: kids.@ }}"),
            (Part::Method(name, _), _) if value.is_mirrored_null() && functions::method(value, name).is_err() => {
                value.undetermined()
            }
            (Part::Call(args), _) => self.call_closure(value, &self.each_value(args)?)?,
            (Part::Method(name, args), Value::Object(fields))
                if matches!(fields.field(name), Value::Closure(_)) && functions::method(value, name).is_err() =>
            {
                self.call_closure(fields.field(name), &self.each_value(args)?)?
            }
            (Part::Method(name, args), _) => {
                let args = args.iter().map(|arg| self.eval(arg));
                functions::call(
                    functions::method(value, name)?,
                    [Ok(value.clone())].into_iter().chain(args).collect::<Result<_>>()?,
                    self,
                )?
            }
            _ if value.is_mirrored_null() => Value::Missing {
                is_null: false,
                marks: Marks {
                    column: None,
                    ..value.marks()
                },
            },
            (Part::Index(index), _) => self.index(value, &self.eval(index)?)?,
            (Part::Pick(picks), Value::Record(id, _)) => {
                let mut read = RowPaths::default();
                picks.iter().for_each(|(_, expr)| read.add(expr));
                for path in &read.paths {
                    self.check_column(Some(id.table()), &path[0])?;
                }
                let row = self.source.part_of_record(id, &read.columns(), self)?;
                self.step(&part_of(value, row), part)?
            }
            (Part::Field(name), Value::Record(id, _)) => {
                let row = self
                    .source
                    .part_of_record(id, &Columns::Only([name.clone()].into()), self)?;
                row.field(name).clone()
            }
            (_, Value::Record(id, _)) => self.step(&self.source.record(id, self)?, part)?,
            (Part::Field(name), Value::Object(object)) => object.field(name).clone(),
            (Part::All, Value::Object(_)) => value.clone(),
            (Part::Last, Value::Array(items) | Value::Set(items)) => items.last().cloned().unwrap_or_default(),
            (Part::Where(_), Value::Set(items)) => {
                Value::set(self.step(&items.clone().into(), part)?.elements().iter().cloned())
            }
            (Part::Where(condition), Value::Array(items)) => {
                let inner = Scope {
                    on_result: true,
                    ..self.inner()
                };
                let mut kept = Vec::new();
                for item in items.iter() {
                    if inner.on(item).test(condition)? {
                        kept.push(item.clone());
                    }
                }
                kept.into()
            }
            (Part::Pick(picks), Value::Object(_)) => {
                let inner = Scope {
                    on_result: true,
                    ..self.inner()
                };
                let picked: Object = picks
                    .iter()
                    .map(|(name, expr)| Ok((name.clone(), inner.on(value).eval(expr)?)))
                    .collect::<Result<_>>()?;
                let picked = self.part_of_row(value, picked.into());
                self.budget().limits.check(&picked).map(|()| picked)?
            }
            _ => Value::None,
        })
    }

    fn each_value(&self, exprs: &[Expr]) -> Result<Vec<Value>> {
        exprs.iter().map(|expr| self.eval(expr)).collect()
    }

    /// Maps an array. Links can make the result far larger than the array, so it is weighed as it grows.
    pub(crate) fn map(&self, items: &[Value], each: impl Fn(&Value) -> Result<Value>) -> Result<Value> {
        let limits = self.budget().limits;
        let mut weight = 0;
        let mapped = items.iter().map(|item| {
            let value = each(item)?;
            weight += value.weight();
            limits
                .check_depth(value.depth() + 1)
                .and(limits.check_size(weight))
                .map(|()| value)
        });
        mapped.collect()
    }

    fn index(&self, value: &Value, index: &Value) -> Result<Value> {
        Ok(match (value, index.plain()) {
            (Value::Array(items) | Value::Set(items), Value::Range(range)) => {
                slice(items, range).map(<[_]>::to_vec).into()
            }
            (Value::Array(items) | Value::Set(items), _) if index.is_number() => index
                .as_int()
                .and_then(|at| items.get(usize::try_from(at).ok()?))
                .cloned()
                .into(),
            (Value::Object(object), Value::Int(n)) => object.field(&n.to_string()).clone(),
            (Value::Record(id, _), Value::Int(_)) => self.index(&self.key_of(id), index)?,
            (_, _) if let Some(name) = index.as_text() => self.step(value, &Part::Field(name.into()))?,
            _ => Value::None,
        })
    }
}

/// What is read from a part of an identity is a part of it too.
fn part_of(whole: &Value, part: Value) -> Value {
    if whole.is_of_identity() {
        part.of_identity()
    } else {
        part
    }
}

fn slice<'a>(items: &'a [Value], range: &Range) -> Option<&'a [Value]> {
    items.get(range.ends_as(|end| usize::try_from(end.as_int()?).ok())?)
}
