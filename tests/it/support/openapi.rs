//! Checks exchanges against Antithesis's OpenAPI file, when the corpus is at hand.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::server::Request;

static SPECIFICATION: LazyLock<Option<Value>> = LazyLock::new(|| {
    let text = std::fs::read_to_string(super::corpus()?.join("../reference/antithesis-openapi.json")).unwrap();
    let mut specification = serde_json::from_str(&text).unwrap();
    allow_nulls(&mut specification);
    Some(specification)
});

/// OpenAPI 3.0 says `nullable` where JSON Schema has a type.
fn allow_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(allow_nulls),
        Value::Object(entries) => {
            entries.values_mut().for_each(allow_nulls);
            if entries.remove("nullable") == Some(json!(true)) {
                *value = json!({"anyOf": [{"type": "null"}, value.take()]});
            }
        }
        _ => {}
    }
}

/// How the request, and the reply if there is one, depart from the specification.
pub fn violations(request: &Request, body: &Value, reply: Option<(u16, &Value)>) -> Vec<String> {
    let Some(specification) = &*SPECIFICATION else { return Vec::new() };
    let url = request.url();
    let fits = |pattern: &str| {
        let (wanted, given) = (pattern.split('/'), url.path().split('/'));
        wanted.clone().count() == given.clone().count() && wanted.zip(given).all(|(a, b)| a == b || a.starts_with('{'))
    };
    let mut paths = specification["paths"].as_object().unwrap().iter();
    let Some(operation) =
        paths.find(|(pattern, _)| fits(pattern)).and_then(|(_, path)| path.get(request.method.to_lowercase()))
    else {
        return vec![format!("no operation {} {}", request.method, url.path())];
    };

    let mut checks = Vec::new();
    let schema_of = |holder: &Value| {
        let holder = holder["$ref"].as_str().map_or(holder, |target| specification.pointer(&target[1..]).unwrap());
        holder["content"]["application/json"].get("schema").cloned().unwrap_or(json!({"not": {}}))
    };
    for (name, value) in url.query_pairs() {
        let mut declared = operation["parameters"].as_array().into_iter().flatten();
        let schema = declared
            .find(|parameter| parameter["name"] == *name)
            .map_or(json!({"not": {}}), |parameter| parameter["schema"].clone());
        let value =
            if schema["type"] == "integer" { serde_json::from_str(&value).unwrap_or_default() } else { json!(value) };
        checks.push((format!("query {name}"), schema, value));
    }
    checks.extend(operation.get("requestBody").map(|holder| ("request".into(), schema_of(holder), body.clone())));
    checks.extend(reply.map(|(status, body)| {
        (format!("reply {status}"), schema_of(&operation["responses"][status.to_string()]), body.clone())
    }));

    let check = |(what, schema, value): (String, Value, Value)| {
        let validator =
            jsonschema::draft4::new(&json!({"allOf": [schema], "components": specification["components"]})).unwrap();
        validator.validate(&value).err().map(|error| format!("{} {what}: {error}", url.path()))
    };
    checks.into_iter().filter_map(check).collect()
}

#[test]
fn the_check_rejects_what_the_specification_forbids() {
    let request = |method: &str, target: &str, body: Value, reply: Option<(u16, &Value)>| {
        let request = Request {
            method: method.into(),
            target: target.into(),
            headers: Default::default(),
            body: &mut std::io::empty(),
        };
        violations(&request, &body, reply).len()
    };
    let expected = usize::from(SPECIFICATION.is_some());
    assert_eq!(request("POST", "/api/v1/launch/x", json!({"params": {"a": "1"}}), None), 0);
    assert_eq!(request("POST", "/api/v1/launch/x", json!({"params": {"a": 1}}), None), expected);
    assert_eq!(request("GET", "/api/v0/runs?limit=101", Value::Null, None), expected);
    assert_eq!(request("GET", "/api/v0/runs/1", Value::Null, Some((200, &json!({"run_id": "1"})))), expected);
}
