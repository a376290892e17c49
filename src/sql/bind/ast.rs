//! Small readers of the parser's tree.

use pg_query::NodeEnum;
use pg_query::protobuf::{
    AExprKind, Alias, JsonExprOp, MinMaxOp, Node, SelectStmt, SortBy, SortByDir, SortByNulls, SubLinkType, a_const,
};

use crate::error::{Error, Result};
use crate::sql::error::{self, fail, unsupported};
use crate::sql::parse::not_a_query;
use crate::value::Text;

pub fn required(node: &Option<Box<Node>>) -> Result<&Node> {
    node.as_deref().ok_or_else(|| unsupported("This syntax"))
}

/// The parts of a name such as `auth.uid`.
pub fn names(nodes: &[Node]) -> Vec<&str> {
    nodes.iter().filter_map(name).collect()
}

pub fn name(node: &Node) -> Option<&str> {
    match &node.node {
        Some(NodeEnum::String(text)) => Some(&text.sval),
        _ => None,
    }
}

/// A name, with its schema if that is written.
#[derive(Clone, Copy)]
pub struct Qualified<'a> {
    pub namespace: Option<&'a str>,
    pub name: &'a str,
}

impl<'a> Qualified<'a> {
    pub fn of(nodes: &'a [Node]) -> Result<Self> {
        match names(nodes)[..] {
            [name] => Ok(Self::plain(name)),
            [namespace, name] => Ok(Self {
                namespace: Some(namespace),
                name,
            }),
            ref parts => Err(unsupported(format_args!("The name {}", parts.join(".")))),
        }
    }

    pub fn plain(name: &'a str) -> Self {
        Self { namespace: None, name }
    }

    pub fn may_be_built_in(self) -> bool {
        self.namespace.is_none_or(|namespace| namespace == "pg_catalog")
    }
}

impl std::fmt::Display for Qualified<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.namespace {
            Some(namespace) => write!(f, "{namespace}.{}", self.name),
            None => f.write_str(self.name),
        }
    }
}

pub fn is_star(node: &Node) -> bool {
    matches!(node.node, Some(NodeEnum::AStar(_)))
}

pub fn list(node: &Node) -> &[Node] {
    match &node.node {
        Some(NodeEnum::List(list)) => &list.items,
        _ => std::slice::from_ref(node),
    }
}

pub fn query(node: &Option<Box<Node>>) -> Result<&SelectStmt> {
    match &required(node)?.node {
        Some(NodeEnum::SelectStmt(select)) => Ok(select),
        _ => Err(not_a_query()),
    }
}

pub fn integer(node: &Node) -> Option<i32> {
    match &node.node {
        Some(NodeEnum::AConst(constant)) => match &constant.val {
            Some(a_const::Val::Ival(integer)) => Some(integer.ival),
            _ => None,
        },
        _ => None,
    }
}

/// The name, if it is a column with no table before it.
pub fn bare_column(node: &Node) -> Option<&str> {
    match &node.node {
        Some(NodeEnum::ColumnRef(reference)) if reference.fields.len() == 1 => name(&reference.fields[0]),
        _ => None,
    }
}

pub fn column_aliases(alias: &Option<Alias>) -> Vec<&str> {
    alias.as_ref().map_or_else(Vec::new, |alias| names(&alias.colnames))
}

#[derive(Clone, Copy)]
pub struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

/// One item of an ORDER BY.
pub fn sort_item(node: &Node) -> Result<(&Node, Direction)> {
    let Some(NodeEnum::SortBy(item)) = &node.node else {
        return Err(unsupported("This ORDER BY"));
    };
    let descending = is_descending(item)?;
    let nulls_first = match item.sortby_nulls() {
        SortByNulls::SortbyNullsFirst => true,
        SortByNulls::SortbyNullsLast => false,
        _ => descending,
    };
    let direction = Direction {
        descending,
        nulls_first,
    };
    Ok((required(&item.node)?, direction))
}

fn is_descending(item: &SortBy) -> Result<bool> {
    match (item.sortby_dir(), names(&item.use_op).last()) {
        (SortByDir::SortbyDesc, _) | (_, Some(&">")) => Ok(true),
        (_, None | Some(&"<")) => Ok(false),
        (_, Some(other)) => fail!(
            error::WRONG_OBJECT_TYPE,
            "operator {other} is not a valid ordering operator"
        ),
    }
}

/// What PostgreSQL calls a result's column that has no alias.
pub fn output_name(node: &Node) -> Text {
    match implied_name(node) {
        Name::Own(name) | Name::Fallback(name) => name,
    }
}

enum Name {
    Own(Text),
    /// A cast or a CASE around it may give a better one.
    Fallback(Text),
}

fn implied_name(node: &Node) -> Name {
    let last = |nodes: &[Node]| names(nodes).last().map(|name| Text::from(*name));
    let own = |name: &str| Some(Text::from(name));
    let inner_or =
        |inner: &Option<Box<Node>>, fallback: Option<Text>| match (inner.as_deref().map(implied_name), fallback) {
            (Some(Name::Own(name)), _) => Name::Own(name),
            (_, Some(name)) | (Some(Name::Fallback(name)), None) => Name::Fallback(name),
            (None, None) => Name::Fallback("?column?".into()),
        };
    let name = match &node.node {
        Some(NodeEnum::ColumnRef(reference)) => last(&reference.fields),
        Some(NodeEnum::FuncCall(call)) => last(&call.funcname),
        Some(NodeEnum::AIndirection(access)) if names(&access.indirection).is_empty() => {
            return inner_or(&access.arg, None);
        }
        Some(NodeEnum::AIndirection(access)) => last(&access.indirection),
        Some(NodeEnum::TypeCast(cast)) => {
            return inner_or(&cast.arg, cast.type_name.as_ref().and_then(|name| last(&name.names)));
        }
        Some(NodeEnum::CollateClause(collate)) => return inner_or(&collate.arg, None),
        Some(NodeEnum::CaseExpr(case)) => return inner_or(&case.defresult, own("case")),
        Some(NodeEnum::AExpr(operation)) if operation.kind() == AExprKind::AexprNullif => own("nullif"),
        Some(NodeEnum::AArrayExpr(_)) => own("array"),
        Some(NodeEnum::RowExpr(_)) => own("row"),
        Some(NodeEnum::GroupingFunc(_)) => own("grouping"),
        Some(NodeEnum::CoalesceExpr(_)) => own("coalesce"),
        Some(NodeEnum::MinMaxExpr(extreme)) if extreme.op() == MinMaxOp::IsGreatest => own("greatest"),
        Some(NodeEnum::MinMaxExpr(_)) => own("least"),
        Some(NodeEnum::SqlvalueFunction(function)) => {
            let name = function.op().as_str_name().trim_start_matches("SVFOP_");
            own(&name.trim_end_matches("_N").to_lowercase())
        }
        Some(NodeEnum::SubLink(link)) => match link.sub_link_type() {
            SubLinkType::ExistsSublink => own("exists"),
            SubLinkType::ArraySublink => own("array"),
            SubLinkType::ExprSublink => query(&link.subselect).ok().and_then(first_output_name),
            _ => None,
        },
        _ => None,
    };
    name.map_or_else(|| Name::Fallback("?column?".into()), Name::Own)
}

fn first_output_name(select: &SelectStmt) -> Option<Text> {
    if let Some(left) = &select.larg {
        return first_output_name(left);
    }
    match &select.target_list.first()?.node {
        Some(NodeEnum::ResTarget(target)) if target.name.is_empty() => target.val.as_deref().map(output_name),
        Some(NodeEnum::ResTarget(target)) => Some(target.name.as_str().into()),
        _ => None,
    }
}

/// For an expression or an item of FROM that the binder does not know. It names that as SQL does.
pub fn unsupported_syntax(node: &Node) -> Error {
    unsupported(match &node.node {
        Some(NodeEnum::JsonObjectConstructor(_)) => "JSON_OBJECT, unlike json_build_object,",
        Some(NodeEnum::JsonArrayConstructor(_)) => "JSON_ARRAY, unlike json_build_array,",
        Some(NodeEnum::JsonArrayQueryConstructor(_)) => "JSON_ARRAY of a query, unlike json_agg,",
        Some(NodeEnum::JsonObjectAgg(_)) => "JSON_OBJECTAGG, unlike json_object_agg,",
        Some(NodeEnum::JsonArrayAgg(_)) => "JSON_ARRAYAGG, unlike json_agg,",
        Some(NodeEnum::JsonFuncExpr(call)) => match call.op() {
            JsonExprOp::JsonExistsOp => "JSON_EXISTS, unlike jsonb_path_exists,",
            JsonExprOp::JsonValueOp => "JSON_VALUE, unlike jsonb_path_query_first,",
            _ => "JSON_QUERY, unlike jsonb_path_query_first,",
        },
        Some(NodeEnum::JsonTable(_)) => "JSON_TABLE, unlike jsonb_to_recordset,",
        Some(NodeEnum::JsonParseExpr(_)) => "JSON(…), unlike a cast to json,",
        Some(NodeEnum::JsonScalarExpr(_)) => "JSON_SCALAR, unlike to_json,",
        Some(NodeEnum::JsonSerializeExpr(_)) => "JSON_SERIALIZE, unlike a cast to text,",
        Some(NodeEnum::JsonIsPredicate(_)) => "IS JSON",
        Some(NodeEnum::XmlExpr(_) | NodeEnum::XmlSerialize(_)) => "XML",
        Some(NodeEnum::RangeTableFunc(_)) => "XMLTABLE",
        Some(NodeEnum::RangeTableSample(_)) => "TABLESAMPLE",
        Some(NodeEnum::MergeSupportFunc(_)) => "MERGE_ACTION",
        Some(NodeEnum::SetToDefault(_)) => "DEFAULT as a value",
        _ => "This syntax",
    })
}
