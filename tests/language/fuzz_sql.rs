//! The check of the `sql` target in `fuzz/`: any text at all is compiled, or refused with an error that is ours.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use lqrouter::budget::Budget;
use lqrouter::catalog::{Catalog, Class, Identity, Place, PostgresUser};
use lqrouter::query::syntax::Role;
use lqrouter::sql::Viewpoint;
use lqrouter::sql::error::unexpected_type;
use lqrouter::value::{Limits, Value, json};

const LIMITS: Limits = Limits {
    size: 256 << 10,
    nesting: 24,
};

static PLACE: LazyLock<Place> = LazyLock::new(|| Place::new("app", "app"));

static CATALOG: LazyLock<Arc<Catalog>> = LazyLock::new(|| {
    let stored = json::read_plain(include_bytes!("../../fuzz/catalog.json"), Limits::default()).unwrap();
    let mut catalog = Catalog::default();
    let schema = lqrouter::object! { "schema" => json::to_string(stored.field("schema")) };
    catalog.apply(&PLACE.address(Class::Schema, ""), Some(&schema)).unwrap();
    let Value::Object(tables) = stored.field("tables") else {
        panic!("the catalog has no tables");
    };
    for (name, row) in tables.iter() {
        let Value::Object(row) = row else {
            panic!("{name} is no row");
        };
        catalog.apply(&PLACE.address(Class::Table, name), Some(row)).unwrap();
    }
    catalog.into()
});

/// Says whether it compiled, for a role under policies or for a system user.
pub fn sql(bytes: &[u8]) -> bool {
    let text: Arc<str> = String::from_utf8_lossy(bytes).into();
    let user = PostgresUser {
        role: "member".into(),
        ..PostgresUser::default()
    };
    let member = Identity {
        postgres: Some(user.into()),
        ..Identity::default()
    };
    let mut has_compiled = false;
    for identity in [member, Identity::system(PLACE.clone(), Role::Viewer)] {
        let budget = Budget::new(LIMITS, Duration::from_millis(200), None);
        let viewpoint = Viewpoint::of(&CATALOG, &PLACE, &identity).unwrap();
        let statement = match viewpoint.compile(&text, &budget) {
            Ok(statement) => statement,
            Err(error) => {
                assert_ne!(error.message(), unexpected_type().message(), "{text}");
                continue;
            }
        };
        has_compiled = true;
        statement.block.explain();
        for values in [&[][..], &[Value::from("1")]] {
            _ = statement.arguments(&identity, values, &budget);
        }
    }
    has_compiled
}
