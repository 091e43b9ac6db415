//! `topo runs`, against a mock of the API.

use serde_json::json;

use crate::support::antithesis::{Mock, property};
use crate::support::{Folder, Ran, column};

fn runs(folder: &Folder, mock: &Mock, arguments: &str) -> Ran {
    folder.run(&format!("{} topo runs {arguments}", mock.variables()))
}

#[test]
fn list_pages_and_outlasts_a_stale_cursor_and_a_failing_server() {
    let (folder, mock) = (Folder::new(), Mock::start());
    let mut tenant = mock.tenant();
    (tenant.runs, tenant.stale_cursors, tenant.failing_reads) = (vec![json!({}); 7], 1, 2);
    drop(tenant);
    let listed = runs(&folder, &mock, "list --limit 5 --status in_progress --json").exits(0).json();
    assert_eq!(column(&listed["runs"], "run_id"), ["run-6", "run-5", "run-4", "run-3", "run-2"]);
    assert_eq!(runs(&folder, &mock, "list").stdout.lines().count(), 8);
    runs(&folder, &mock, "show ../run-1").exits(2).says("has no run");
}

#[test]
fn only_a_completed_run_whose_properties_all_pass_is_valid() {
    let (folder, mock) = (Folder::new(), Mock::start());
    mock.tenant().runs.push(json!({}));
    let cases: [(&str, &[&str], i32); 8] = [
        ("completed", &["Passing", "Passing", "Passing"], 0),
        ("completed", &["Passing", "Undetermined", "Passing", "Passing", "Failing"], 1),
        ("cancelled", &["Failing"], 1),
        ("completed", &["Passing", "Undetermined"], 3),
        ("completed", &[], 3),
        ("cancelled", &["Passing"], 3),
        ("incomplete", &["Passing"], 3),
        ("unknown", &["Passing"], 3),
    ];
    for (status, properties, code) in cases {
        let mut tenant = mock.tenant();
        tenant.statuses = ["starting", "in_progress", status].into();
        tenant.properties = properties.iter().map(|status| property("p", status)).collect();
        drop(tenant);
        let findings = runs(&folder, &mock, "wait run-0 --poll-interval 100ms --json").exits(code).json();
        assert_eq!(column(&findings["properties"], "status"), properties);
    }
    mock.tenant().failing_reads = 7;
    runs(&folder, &mock, "wait run-0 --poll-interval 100ms").exits(0).says("warning");
    folder.run(&format!("{} ANTITHESIS_API_KEY=wrong topo runs wait run-0", mock.variables())).exits(3);
    mock.tenant().statuses = ["in_progress"; 100].into();
    runs(&folder, &mock, "wait run-0 --poll-interval 100ms --wait-timeout 300ms")
        .exits(3)
        .says("the run is in_progress");
    runs(&folder, &mock, "cancel run-0").exits(0).says("is being cancelled");
    runs(&folder, &mock, "show run-0").exits(0).says("the run is cancelled");
    runs(&folder, &mock, "cancel run-0").exits(0).says("had already ended");
}

#[test]
fn a_property_name_stays_text_in_junit() {
    let (folder, mock) = (Folder::new(), Mock::start());
    mock.tenant().runs.push(json!({}));
    mock.tenant().properties = vec![property("a <b> & \"c\" ]]>\n\u{1b}é", "Failing")];
    runs(&folder, &mock, "wait run-0 --junit j.xml").exits(1).never_says("\u{1b}");
    let read =
        "import xml.etree.ElementTree as t; print(t.parse('j.xml').find('*/testcase[failure]').get('name'), end='')";
    assert_eq!(folder.ok(&format!("python3 -c \"{read}\"")), "a <b> & \"c\" ]]>\n\u{fffd}é");
}
