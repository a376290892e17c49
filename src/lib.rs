pub mod error;
pub mod password;
pub mod query;
pub mod value;
