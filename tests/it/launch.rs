//! `push --schedule-tests`, against a real registry and a mock of the API.

use serde_json::json;

use crate::support::antithesis::{Launch, Mock, property};
use crate::support::registry::Registry;
use crate::support::{Folder, Ran, reference};

struct Setup {
    folder: Folder,
    registry: Registry,
    mock: Mock,
}

impl Setup {
    fn new() -> Self {
        let setup = Self { folder: Folder::with_payload(10), registry: Registry::open(), mock: Mock::start() };
        setup.folder.ok("topo build t.yml --no-load");
        setup
    }

    fn push_with(&self, variables: &str, arguments: &str) -> Ran {
        let (base, host) = (self.mock.variables(), &self.registry.host);
        self.folder.run(&format!("{base} ANTITHESIS_REPOSITORY={host} {variables} topo push --poll-interval 100ms --launch-timeout 2s {arguments}"))
    }

    fn launch(&self, arguments: &str) -> Ran {
        self.push_with("", &format!("--schedule-tests {arguments}"))
    }
}

#[test]
fn the_default_launch_names_what_was_pushed() {
    let setup = Setup::new();
    setup.push_with("", "").exits(0);
    assert_eq!(setup.mock.tenant().launch_requests, []);

    let result = setup.launch("--json").exits(0).never_says("warning").json();
    let mut tenant = setup.mock.tenant();
    assert_eq!(
        (&result["run_id"], tenant.launch_requests[0].0.as_str()),
        (&json!("run-0"), "/api/v1/launch/basic_test")
    );
    assert!(tenant.runs[0].as_object_mut().unwrap().remove("attrs.topo_launch_id").is_some());
    let expected = json!({
        "antithesis.config_image": format!("t@{}", result["images"][2]["digest"].as_str().unwrap()),
        "antithesis.images": format!("{};{}", reference(&result, "app"), reference(&result, "workload")),
        "antithesis.description": "t from topo",
        "antithesis.duration": "60",
        "antithesis.fault_exclusions": "^(workload)$",
        "antithesis.is_ephemeral": "true",
    });
    assert_eq!(tenant.runs[0], expected);
}

#[test]
fn flags_win_over_the_settings_file_and_a_dropped_parameter_is_reported() {
    let setup = Setup::new();
    let file = "launch:\n  launcher: mine\n  duration: 90s\n  source: file\n  recipients: [a@example.com, b@example.com]\n  params: {custom.x: 1.50, antithesis.setup_timeout: 2}\n";
    setup.folder.write("topo.yml", file);
    setup.mock.tenant().dropped_parameter = Some("antithesis.fault_tolerance");
    let ran = setup.launch("--source flag --ephemeral false --fault-tolerance high_availability --setup-timeout 10m --description 'a \"b\"'");
    ran.exits(0).says("lacks antithesis.fault_tolerance");
    setup.launch("--param custom.duration=1 --param antithesis.images=extra:1").exits(0);
    setup.launch("--compute-hours 24").exits(0);

    let tenant = setup.mock.tenant();
    let keys =
        ["duration", "source", "is_ephemeral", "fault_tolerance", "setup_timeout", "description", "report.recipients"];
    assert_eq!(
        keys.map(|key| tenant.runs[0][format!("antithesis.{key}")].as_str().unwrap()),
        ["1.5", "flag", "false", "high_availability", "10", "a \"b\"", "a@example.com;b@example.com"]
    );
    assert_eq!(
        (&tenant.runs[0]["custom.x"], tenant.launch_requests[0].0.as_str()),
        (&json!("1.50"), "/api/v1/launch/mine")
    );
    assert!(tenant.runs[1]["antithesis.images"].as_str().unwrap().ends_with(";extra:1"));
    assert_eq!(
        (&tenant.runs[1]["custom.duration"], &tenant.runs[2]["antithesis.max_compute_hours"]),
        (&json!("1"), &json!("24"))
    );
    assert!(tenant.runs[1..].iter().all(|run| run["antithesis.duration"].is_null()));
    assert_eq!(tenant.runs[1]["antithesis.is_ephemeral"], "false", "a source is given to record history");
}

#[test]
fn mistakes_and_dry_runs_send_nothing() {
    let setup = Setup::new();
    let password = "ANTITHESIS_API_KEY= ANTITHESIS_USERNAME=u ANTITHESIS_PASSWORD=p";
    let cases = [
        ("ANTITHESIS_API_KEY=", "", "ANTITHESIS_API_KEY"),
        ("ANTITHESIS_BASE_URL=", "", "no tenant is set"),
        ("ANTITHESIS_REPOSITORY=", "", "no registry is set"),
        (password, "--wait", "needs an API key"),
        ("", "--setup-timeout 31m", "from 1m to 30m"),
        ("", "--duration 30", "with its unit"),
        ("", "--compute-hours 24 --param antithesis.performance_tier=turbo", "from 48 to 1000"),
        ("", "--param antithesis.max_compute_hours=11", "from 12 to 1000"),
        ("", "--param antithesis.performance_tier=trubo", "did you mean `turbo`?"),
        ("", "--launcher ../x", "launcher's name"),
        ("", "--param antithesis.config_image=x", "topo sets"),
        ("", "--param antithesis.integrations.github.token=x", "--param-from-env"),
    ];
    for (variables, arguments, message) in cases {
        setup.push_with(variables, &format!("--schedule-tests {arguments}")).exits(2).says(message);
    }
    setup
        .launch("--dry-run")
        .exits(0)
        .says(&format!("Would POST {}/api/v1/launch/basic_test", setup.mock.url))
        .says("t@sha256:");
    assert_eq!(setup.launch("--dry-run --json").json()["request"]["body"]["params"]["antithesis.duration"], "60");
    assert_eq!((setup.registry.requests(), setup.mock.tenant().launch_requests.len()), (vec![], 0));

    setup.folder.ok("topo build t.yml --config-only --no-load");
    setup.launch("").exits(2).says("app:latest, which the registry lacks");
    assert_eq!(setup.mock.tenant().launch_requests, []);
}

#[test]
fn whatever_goes_wrong_exactly_one_launch_is_accepted_and_found() {
    use Launch::*;
    let setup = Setup::new();
    let scripts: [&[Launch]; 8] = [
        &[AcceptAsLive],
        &[AcceptWithoutId],
        &[Refuse(429), Refuse(429), Accept],
        &[AcceptThenAnswer(500)],
        &[AcceptThenAnswer(504)],
        &[AcceptThenHangUp],
        &[AcceptThenSayNothing],
        &[Refuse(429), AcceptThenHangUp],
    ];
    for (earlier, script) in scripts.into_iter().enumerate() {
        let mut tenant = setup.mock.tenant();
        (tenant.script, tenant.launch_requests, tenant.listing_lag) = (script.iter().copied().collect(), Vec::new(), 1);
        drop(tenant);
        assert_eq!(setup.launch("--json").exits(0).json()["run_id"], format!("run-{earlier}"), "{script:?}");
        let tenant = setup.mock.tenant();
        assert_eq!((tenant.runs.len(), tenant.launch_requests.len()), (earlier + 1, script.len()), "{script:?}");
    }
}

#[test]
fn a_launch_that_cannot_be_found_exits_3_and_a_refusal_is_explained() {
    let setup = Setup::new();
    let password = "ANTITHESIS_API_KEY= ANTITHESIS_USERNAME=user ANTITHESIS_PASSWORD=pass";
    let cases = [
        (Launch::AcceptThenHangUp, password, 3, "may have started"),
        (Launch::Refuse(500), "", 3, "may have started"),
        (Launch::Refuse(401), "", 4, "does not accept ANTITHESIS_API_KEY"),
        (Launch::Refuse(402), "", 4, "usage cap"),
        (Launch::Refuse(403), "", 4, "may not do this"),
        (Launch::Refuse(404), "", 4, "no launcher `basic_test`"),
    ];
    for (earlier, (step, variables, code, message)) in cases.into_iter().enumerate() {
        setup.mock.tenant().script = [step].into();
        setup.push_with(variables, "--schedule-tests").exits(code).says(message);
        assert_eq!(setup.mock.tenant().launch_requests.len(), earlier + 1);
    }
    assert_eq!(setup.mock.tenant().launch_requests[0].1, "Basic dXNlcjpwYXNz");
}

#[test]
fn several_topologies_need_confirming_and_a_late_failure_never_invites_a_retry() {
    let setup = Setup::new();
    setup.folder.ok("cp t.yml u.yml; cp t.yml v.yml");
    setup.launch("t.yml u.yml v.yml").exits(2).says("--yes");
    assert_eq!(setup.registry.requests(), [""; 0]);
    setup.launch("t t.yml build/t").exits(0);
    assert_eq!(setup.mock.tenant().runs.len(), 1);
    assert_eq!(setup.launch("t.yml u.yml v.yml --yes --json").exits(0).json()["builds"][2]["run_id"], "run-3");

    setup.mock.tenant().script = [Launch::Accept, Launch::Refuse(402)].into();
    assert_eq!(setup.launch("t u --json").exits(3).says("usage cap").json()["builds"][0]["run_id"], "run-4");
}

#[test]
fn waiting_turns_the_result_into_the_exit_code() {
    let setup = Setup::new();
    setup.mock.tenant().statuses = ["starting", "starting", "in_progress"].into();
    setup.launch("--wait").exits(0).says("valid: 1 passing");
    setup.mock.tenant().properties.push(property("No lost writes", "Failing"));
    setup
        .launch("--wait --junit out/junit.xml")
        .exits(1)
        .says("FAILING  No lost writes")
        .says("https://tenant.example/report/1");
    assert!(setup.folder.read("out/junit.xml").contains("failures=\"1\""));
}
