//! The keys that Compose knows, and what each may hold.

use Form::*;

pub enum Form {
    Null,
    Text,
    /// `true` or `false`, and not as text.
    Bool,
    /// These three may also be text, since a variable gives nothing else.
    Flag,
    Whole,
    Number,
    /// A whole number that is not text.
    Integer,
    /// Any number that is not text.
    BareNumber,
    Size,
    Duration,
    Command,
    Host,
    Port,
    Volume,
    /// One of these words, which spaces separate.
    Word(&'static str),
    List(&'static Form),
    /// A list without repeats.
    Set(&'static Form),
    /// A mapping with any keys.
    Each(&'static Form),
    /// A mapping with these keys, and any that start with `x-`. Spaces separate them, and `!` marks a needed one.
    Keys(&'static [(&'static str, Form)]),
    Either(&'static [Form]),
    Anything,
}

const NAMES: Form = Set(&Text);
const ONE_OR_MORE: Form = Either(&[Text, NAMES]);
const PAIRS: Form = Either(&[Each(&Either(&[Text, BareNumber, Bool, Null])), NAMES]);
const OPTIONS: Form = Each(&Either(&[Text, BareNumber]));
const COMMAND: Form = Either(&[Null, Command, List(&Text)]);
const HOSTS: Form = Either(&[Each(&Either(&[Text, List(&Text)])), Set(&Host)]);
const ULIMITS: Form = Each(&Either(&[Whole, Keys(&[("hard! soft!", Whole)])]));
const FILES: Form = List(&Either(&[Text, Keys(&[("source target uid gid", Text), ("mode", Whole)])]));
const HOOK: Form =
    Keys(&[("command!", COMMAND), ("user working_dir", Text), ("privileged", Flag), ("environment", PAIRS)]);
const EXTERNAL: Form = Either(&[Flag, Keys(&[("name", Text)])]);

pub const INCLUDE: Form = List(&Either(&[Text, Keys(&[("path! env_file", ONE_OR_MORE), ("project_directory", Text)])]));
pub const EXTENDS: Form = Either(&[Text, Keys(&[("service! file", Text)])]);

pub const FILE: Form = Keys(&[
    ("name version", Text),
    ("include", INCLUDE),
    ("services", Each(&SERVICE)),
    ("networks", Each(&Either(&[NETWORK, Null]))),
    ("volumes", Each(&Either(&[VOLUME, Null]))),
    ("configs", Each(&CONFIG)),
    ("secrets", Each(&SECRET)),
    ("models", Each(&Anything)),
]);

const SERVICE: Form = Keys(&[
    ("cgroup_parent container_name cpuset domainname hostname image ipc isolation mac_address network_mode", Text),
    ("platform pull_policy pull_refresh_after restart runtime stop_signal user userns_mode uts working_dir", Text),
    ("attach init oom_kill_disable privileged read_only stdin_open tty", Flag),
    ("cpu_count cpu_period cpu_quota cpu_rt_period cpu_rt_runtime cpu_shares oom_score_adj pids_limit scale", Whole),
    ("cpu_percent cpus", Number),
    ("mem_limit mem_reservation mem_swappiness memswap_limit shm_size", Size),
    ("stop_grace_period", Duration),
    ("cap_add cap_drop device_cgroup_rules dns_opt external_links links profiles security_opt volumes_from", NAMES),
    ("dns dns_search tmpfs", ONE_OR_MORE),
    ("label_file", Either(&[Text, List(&Text)])),
    ("annotations environment labels sysctls", PAIRS),
    ("expose group_add", Set(&Either(&[Text, Integer]))),
    ("command entrypoint", COMMAND),
    ("configs secrets", FILES),
    ("post_start pre_stop", List(&HOOK)),
    ("blkio_config credential_spec develop gpus models pre_start provider storage_opt", Anything),
    ("build", Either(&[Text, BUILD])),
    ("cgroup", Word("host private")),
    ("depends_on", Either(&[NAMES, Each(&DEPENDENCY)])),
    ("deploy", Either(&[DEPLOY, Null])),
    ("devices", List(&Either(&[Text, Keys(&[("source! target! permissions", Text)])]))),
    ("env_file", Either(&[Text, List(&Either(&[Text, Keys(&[("path! format", Text), ("required", Flag)])]))])),
    ("extends", EXTENDS),
    ("extra_hosts", HOSTS),
    ("healthcheck", HEALTHCHECK),
    ("logging", Keys(&[("driver", Text), ("options", Each(&Either(&[Text, BareNumber, Null])))])),
    ("networks", Either(&[NAMES, Each(&Either(&[ATTACHMENT, Null]))])),
    ("pid", Either(&[Text, Null])),
    ("ports", List(&Either(&[Port, PORT]))),
    ("ulimits", ULIMITS),
    ("use_api_socket", Bool),
    ("volumes", List(&Either(&[Volume, MOUNT]))),
]);

const BUILD: Form = Keys(&[
    ("context dockerfile dockerfile_inline isolation network target", Text),
    ("cache_from cache_to entitlements platforms tags", List(&Text)),
    ("additional_contexts args labels ssh", PAIRS),
    ("no_cache privileged pull", Flag),
    ("provenance sbom", Either(&[Text, Bool])),
    ("extra_hosts", HOSTS),
    ("no_cache_filter", ONE_OR_MORE),
    ("secrets", FILES),
    ("shm_size", Size),
    ("ulimits", ULIMITS),
]);

const DEPENDENCY: Form = Keys(&[
    ("condition!", Word("service_started service_healthy service_completed_successfully")),
    ("required", Bool),
    ("restart", Flag),
]);

const DEPLOY: Form = Keys(&[
    ("endpoint_mode mode", Text),
    ("placement rollback_config update_config", Anything),
    ("labels", PAIRS),
    ("replicas", Whole),
    ("restart_policy", Keys(&[("condition", Text), ("delay window", Duration), ("max_attempts", Whole)])),
    (
        "resources",
        Keys(&[
            ("limits", Keys(&[("cpus", Number), ("memory", Text), ("pids", Whole)])),
            ("reservations", Keys(&[("cpus", Number), ("memory", Text), ("devices generic_resources", Anything)])),
        ]),
    ),
]);

const HEALTHCHECK: Form = Keys(&[
    ("interval start_interval start_period timeout", Duration),
    ("disable", Flag),
    ("retries", Whole),
    ("test", Either(&[Text, List(&Text)])),
]);

const ATTACHMENT: Form = Keys(&[
    ("interface_name ipv4_address ipv6_address mac_address", Text),
    ("aliases link_local_ips", NAMES),
    ("gw_priority priority", BareNumber),
    ("driver_opts", OPTIONS),
]);

const PORT: Form = Keys(&[
    ("app_protocol host_ip mode name protocol", Text),
    ("published", Either(&[Text, Integer])),
    ("target!", Whole),
]);

const MOUNT: Form = Keys(&[
    ("type!", Word("bind cluster image npipe tmpfs volume")),
    ("consistency source target!", Text),
    ("read_only", Flag),
    (
        "bind",
        Keys(&[
            ("create_host_path", Flag),
            ("propagation", Text),
            ("recursive", Word("disabled enabled readonly writable")),
            ("selinux", Word("z Z")),
        ]),
    ),
    ("image", Keys(&[("subpath", Text)])),
    ("tmpfs", Keys(&[("mode", Integer), ("size", Size)])),
    ("volume", Keys(&[("labels", PAIRS), ("nocopy", Flag), ("subpath", Text)])),
]);

const NETWORK: Form = Keys(&[
    ("driver name", Text),
    ("attachable enable_ipv4 enable_ipv6 internal", Flag),
    ("driver_opts", OPTIONS),
    ("external", EXTERNAL),
    ("labels", PAIRS),
    ("ipam", Keys(&[("driver", Text), ("options", Each(&Text)), ("config", List(&POOL))])),
]);
const POOL: Form = Keys(&[("gateway ip_range subnet", Text), ("aux_addresses", Each(&Text))]);

const VOLUME: Form =
    Keys(&[("driver name", Text), ("driver_opts", OPTIONS), ("external", EXTERNAL), ("labels", PAIRS)]);

const CONFIG: Form =
    Keys(&[("content environment file name template_driver", Text), ("external", EXTERNAL), ("labels", PAIRS)]);

const SECRET: Form = Keys(&[
    ("driver environment file name template_driver", Text),
    ("driver_opts", OPTIONS),
    ("external", EXTERNAL),
    ("labels", PAIRS),
]);
