//! The commands that need no sandbox, run as a user runs them.

mod help;
mod import;
mod import_forms;
mod import_kinds;
mod import_live;
mod run;
mod setup;
mod validate;
mod validate_environment;
mod validate_input;
