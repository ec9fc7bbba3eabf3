//! Finds a number in a command's JSON by its dotted name.

use packetloom_report::Fidelity;
use serde_json::Value;

use super::statistics::mean;
use crate::document::suggestion;
use crate::error::{Error, Result};

/// The value of `field` in `result`; `None` where it is null.
///
/// In a list, a name or an index picks one item; otherwise the rest of the field is averaged over
/// all of them. A field of `network` or `engine` needs no prefix.
pub(crate) fn value(result: &Value, field: &str) -> Result<Option<f64>> {
    let is_job =
        |name: &str| result["jobs"].as_array().is_some_and(|jobs| pick(jobs, name).is_some());
    let is_other =
        |needed: Fidelity| result["fidelity"].as_str().is_some_and(|it| it != needed.name());
    if result.get("network").is_some() && level_needed(field, is_job).is_some_and(is_other) {
        return Ok(None);
    }
    let path: Vec<&str> = field.split('.').collect();
    let mut roots = [result, &result["network"], &result["engine"]].into_iter();
    let root = roots.find(|root| root.get(path[0]).is_some()).unwrap_or(result);
    follow(root, &path).map_err(|help| {
        let is_of_jobs = result["jobs"][0].get(path[0]).is_some();
        let help = if is_of_jobs { format!("did you mean `jobs.{field}`?") } else { help };
        Error::input(format!("no result is named `{field}`")).help(help)
    })
}

/// The level at which alone a run knows `field`.
pub(crate) fn level_needed(field: &str, is_job: impl Fn(&str) -> bool) -> Option<Fidelity> {
    let name = match Vec::from_iter(field.split('.'))[..] {
        ["jobs", job, name, ..] if is_job(job) || job.parse::<usize>().is_ok() => name,
        ["jobs" | "network" | "engine", name, ..] | [name, ..] => name,
        [] => return None,
    };
    Fidelity::needed_for(name)
}

fn follow(value: &Value, path: &[&str]) -> Result<Option<f64>, String> {
    match (value, path) {
        (Value::Null, _) => Ok(None),
        (Value::Number(number), []) => Ok(number.as_f64()),
        (Value::Bool(flag), []) => Ok(Some(u8::from(*flag).into())),
        (Value::Object(fields), _) => {
            let name = path.first().copied().unwrap_or_default();
            let names = || fields.keys().map(String::as_str).collect::<Vec<_>>();
            follow(fields.get(name).ok_or_else(|| suggestion(name, &names()))?, &path[1..])
        }
        (Value::Array(items), _) => match path.first().and_then(|name| pick(items, name)) {
            Some(item) => follow(item, &path[1..]),
            None => {
                let values: Option<Vec<f64>> =
                    items.iter().map(|item| follow(item, path)).collect::<Result<_, _>>()?;
                Ok(values.and_then(|values| mean(&values)))
            }
        },
        _ => Err("a metric is a number in the command's --json output".to_owned()),
    }
}

fn pick<'a>(items: &'a [Value], name: &str) -> Option<&'a Value> {
    let named = items.iter().find(|item| item["name"] == name);
    named.or_else(|| items.get(name.parse::<usize>().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_by_name_by_index_and_on_average() {
        let result = serde_json::json!({
            "network": { "drops": 3 },
            "jobs": [{ "name": "a", "finish_ns": 10, "x": 1 }, { "name": "b", "finish_ns": 20, "x": null }],
        });
        let found = |field| value(&result, field).unwrap();
        assert_eq!([found("network.drops"), found("drops")], [Some(3.0); 2]);
        assert_eq!([found("jobs.b.finish_ns"), found("jobs.1.finish_ns")], [Some(20.0); 2]);
        assert_eq!([found("jobs.finish_ns"), found("jobs.x")], [Some(15.0), None]);
        assert!(value(&result, "network.dorps").unwrap_err().to_string().contains("`drops`"));
    }
}
