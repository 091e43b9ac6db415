//! Every rule: how serious it is, and what happens to a run that breaks it.

use serde::Serialize;

/// An error breaks or wastes a run, or leaks something. A warning is advice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// Two may share an id: an error, and its milder case.
#[derive(Debug, PartialEq)]
pub struct Rule {
    pub id: &'static str,
    pub severity: Severity,
    pub consequence: &'static str,
    pub fix: &'static str,
}

macro_rules! rules {
    ($($name:ident $id:literal $severity:ident $consequence:literal $fix:literal)*) => {
        $(pub const $name: &Rule = &Rule { id: $id, severity: Severity::$severity, consequence: $consequence, fix: $fix };)*
        pub const ALL: &[&Rule] = &[$($name),*];
    };
}

rules! {
    UNRESOLVED_VARIABLE "unresolved-variable" Error
        "Antithesis runs Compose without your shell, so the value is empty there"
        "set it in .env beside the compose file, or write ${NAME:-default}"
    SHELL_VARIABLE "shell-variable" Warning
        "the container gets it from your shell here, and not at all on Antithesis"
        "give it a value, or set it in .env"
    UNUSED_ENV "unused-env" Warning
        "it is not shipped and reaches no container, so whatever it should switch on stays off"
        "forward it with `environment` or `env_file`, or remove it"
    HIDDEN_ENV "hidden-env" Warning
        "its value wins over the one in .env"
        "give your variable another name"
    SHIPPED_SECRET "shipped-secret" Error
        "it would be stored in an image, for anyone who can pull that"
        "keep it out of what is shipped"
    MISSING_MOUNT "missing-mount" Error
        "the config image lacks it, so the container gets an empty folder or does not start"
        "create it, even if it is an empty folder, or correct the path"
    MADE_FOLDER "missing-mount" Warning
        "the container gets an empty folder"
        "correct the path; or, if it is for the container to fill, create it"
    OUTSIDE_MOUNT "outside-mount" Error
        "only the compose file's folder is shipped, so Antithesis does not have it"
        "move it beside the compose file and use a relative path, or use a named volume"
    HOST_MOUNT "host-mount" Warning
        "on Antithesis it is another machine's, without anything that yours has there"
        "use a named volume, or a relative path"
    WHOLE_FOLDER_MOUNT "whole-folder-mount" Error
        "everything beside the compose file would be shipped, private files included"
        "mount only the files or subfolders that the container needs"
    WHOLE_FOLDER_IN_GIT "whole-folder-mount" Warning
        "everything beside the compose file is shipped, and any change to it makes a new config image"
        "mount only the files or subfolders that the container needs"
    LEFTOVER_STATE "leftover-state" Error
        "what a local run left would be shipped, and every Antithesis run would start from it"
        "empty the folder; if it is seed data, commit it or mount it read-only"
    OTHER_COMPOSE_FILE "other-compose-file" Error
        "a topology's bundle lacks that file, so the service would be incomplete"
        "write its keys here, or describe the setup in a compose file"
    ADDRESS_CLASH "address-clash" Error
        "the second container cannot start"
        "give each service its own address"
    PORT_CLASH "port-clash" Error
        "the second container cannot start"
        "remove the published port; on Antithesis nothing outside the containers connects to it"
    BAD_ADDRESS "bad-address" Error
        "Compose cannot attach the container"
        "choose a free address inside the network's subnet, or declare the subnet under ipam.config"
    UNKNOWN_NETWORK "unknown-network" Error
        "Compose refuses the file"
        "declare it under the top-level `networks`"
    INTERNAL_NETWORK "internal-network" Error
        "Antithesis does not support internal networks"
        "remove `internal`; a run has no internet anyway"
    EXTERNAL_RESOURCE "external-resource" Error
        "nothing creates it on Antithesis, so Compose refuses to start"
        "remove `external`"
    UNKNOWN_DEPENDENCY "unknown-dependency" Error
        "Compose cannot start the service"
        "name a service that exists and that no inactive profile hides"
    DEPENDENCY_CYCLE "dependency-cycle" Error
        "none of these services can start first"
        "remove one of the dependencies"
    START_ORDER "start-order" Warning
        "it starts as soon as the other's process exists, and races it"
        "give the other a healthcheck, and depend on it with `condition: service_healthy`"
    BAD_IMAGE "bad-image" Error
        "Antithesis cannot get the image"
        "write `image: [REGISTRY/]NAME[:TAG]` or `image: NAME@sha256:…`"
    TAG_AND_DIGEST "tag-and-digest" Warning
        "some Antithesis releases reject that as an invalid image name"
        "drop the tag, and keep the digest"
    MISSING_BUILD "missing-build" Error
        "topo cannot build the image"
        "correct `context` or `dockerfile`, or remove `build` to use an image that exists"
    UNBUILT_IMAGE "missing-build" Warning
        "topo cannot build the image, so only --config-only works"
        "correct `context` or `dockerfile`, or remove `build` to use an image that exists"
    WRONG_PLATFORM "wrong-platform" Error
        "Antithesis runs only linux/amd64, and ends the run as incomplete"
        "set `platform: linux/amd64`"
    PULL_POLICY "pull-policy" Error
        "a run has no internet and no build context, so the container never starts"
        "remove `pull_policy`"
    CUSTOM_LOGGING "custom-logging" Error
        "the container's output is missing from the report, so its failures cannot be debugged"
        "remove `logging`"
    LOCAL_LOGGING "custom-logging" Warning
        "the container's output may be missing from the report"
        "remove `logging`"
    HOST_NAME "host-name" Warning
        "name lookups can fail on Antithesis"
        "give `hostname` and `container_name` one value, without underscores"
    MISSING_INIT "missing-init" Warning
        "the program is process 1, which leaves no core dump when it crashes"
        "set `init: true`"
    WORKLOAD_FAULTS "workload-faults" Warning
        "faults will hit the tests themselves, and show up as failures of the system"
        "label it `topo.faults: \"false\"`, or in a topology set `faults: false`"
    UNKNOWN_PREFIX "unknown-prefix" Error
        "Test Composer rejects the file, and never runs it"
        "start its name with a command's prefix, or with helper_"
    MISPLACED_COMMAND "misplaced-command" Error
        "Test Composer never runs it"
        "put it directly in a template's folder, /opt/antithesis/test/v1/TEMPLATE/"
    NOT_EXECUTABLE "not-executable" Error
        "the command fails every time"
        "run `chmod +x` on it, and commit the mode"
    NO_SHEBANG "no-shebang" Error
        "the command fails every time"
        "make its very first bytes a line such as #!/usr/bin/env bash"
    CRLF_SHEBANG "crlf-shebang" Error
        "the system looks for an interpreter whose name ends in a carriage return"
        "save it with Unix line ends, and keep them with .gitattributes"
    CRLF_SCRIPT "crlf-script" Error
        "the carriage return becomes part of each line's last word, so the script fails"
        "save it with Unix line ends, and keep them with .gitattributes"
    NO_DRIVER "no-driver" Warning
        "Test Composer has nothing to run under faults"
        "unless the container's own process does the work, add a parallel_driver_, serial_driver_, singleton_driver_ or anytime_ command"
    SEVERAL_FIRST "several-first" Warning
        "exactly one of them runs in each timeline, not all"
        "merge them, unless they are alternatives"
    SETUP_IN_COMMAND "setup-in-command" Error
        "commands start only after setup_complete, so the run times out or gets it twice"
        "emit it once, from a container's entrypoint"
    ONE_WORKLOAD "one-workload" Warning
        "MongoDB's launcher and tools expect exactly one container named workload"
        "name the service that runs the tests `workload`"
    SCRIPT_COMMAND "script-command" Warning
        "MongoDB's launcher expects every container to run an init script"
        "use `/bin/bash /scripts/NAME.sh` or `python3 /scripts/NAME.py`"
    LOG_PATH "log-path" Warning
        "the server's log cannot be retrieved when a bug is found"
        "log to /var/log/mongodb/mongodb.log, and mount ./logs/NAME on that folder"
}
