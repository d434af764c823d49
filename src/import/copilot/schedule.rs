//! A job's `on.schedule`.

use super::field::Field;
use crate::import::schedule::{Schedule, parse};

/// None for a job that is never started.
pub fn convert(field: &Field) -> Option<String> {
    let form = "five fields of cron, a preset such as @daily, `@every 1h`, `rate(…)`, `cron(…)` or none";
    if field.text()? == "none" {
        field.changed("the cron job is suspended, and its schedule only stands in for one");
        return None;
    }
    let Schedule { cron, caveat } = field.parse(form, |text| parse(text.trim()))?;
    if let Some((kind, caveat)) = caveat {
        field.note(kind, caveat);
    }
    field.changed("the job runs twice while Copilot's has a schedule too; set that one to none before you apply this");
    Some(cron)
}
