//! What a plan needs for its replica sets' logs to be checked as traces.

use serde_json::{Map, Value};

use super::logs::VERBOSITY;
use crate::plan::{Plan, Service};

pub fn is_member(service: &Service) -> bool {
    service.init.iter().flat_map(|init| &init.command).any(|word| word.starts_with("--replSet="))
}

/// Makes each member log what the checker needs.
pub fn raise_verbosity(plan: &mut Plan) {
    const FLAG: &str = "--setParameter=logComponentVerbosity=";
    for init in plan.services.iter_mut().filter(|service| is_member(service)).filter_map(|it| it.init.as_mut()) {
        let chosen = init.command.extract_if(.., |word| word.starts_with(FLAG)).last();
        let chosen = chosen.and_then(|word| serde_yaml::from_str(&word[FLAG.len()..]).ok());
        let mut levels: Map<_, _> = chosen.unwrap_or_default();
        levels.extend(serde_json::from_str::<Map<_, _>>(VERBOSITY).expect("it is JSON"));
        init.command.push(format!("{FLAG}{}", Value::Object(levels)));
    }
}
