//! Writes compose setups from a seed. About one in five has a mistake, and a few more go wrong by chance.

use std::collections::BTreeMap;

use fastrand::Rng;

/// Where Compose is started, below the folder that a setup is written to.
pub const PROJECT: &str = "project";

pub struct Setup {
    pub files: BTreeMap<String, String>,
    /// For `--file`. With none, Compose chooses.
    pub chosen: Vec<&'static str>,
}

#[rustfmt::skip]
const SCALARS: &[&str] = &[
    "01777", "0xFF", "1.10", "1234e56", "1e3", "0o17", "1_000", "089", "+1", "-0.5", "1000000.0", "0.00001", "True",
    "false", "no", "on", "22:22", "'007'", "\"1.10\"", "''", "plain", "'a b'", "'a=b'", "'#x'", "\"é\\ttab\"", "!!str 5",
];
#[rustfmt::skip]
const TEMPLATES: &[&str] = &[
    "$A", "${A}x", "${B}", "${UNSET:-d}", "${UNSET-d}", "${EMPTY:-d}", "${EMPTY-d}", "${A:+p}", "${EMPTY:+p}", "${EMPTY+p}",
    "${UNSET+p}", "${A:?why}", "${EMPTY?why}", "${UNSET:-${B:-n}}", "${UNSET:-{j}}", "${A:-{}}", "$$A", "$${A}", "$$$A",
    "a $ b", "${OWN:-none}", "${A}-${OWN:-none}", "${QUOTED}", "${USER}", "${USER}-${OWN:-none}", "${COMPOSE_PROJECT_NAME}",
];
const ENV: &str =
    "A=a\nexport B=\"${A}b\" # note\nEMPTY=\nN=2\nYES=true\nCONF=./conf\nQUOTED='it\\'s $A'\nPRIVATE=unused\n";

/// Each key with its values. In these `SCALAR`, `TEMPLATE` and `DIGIT` are drawn anew each time.
#[rustfmt::skip]
const KEYS: &[(&str, &[&str])] = &[
    ("environment", &["{ K1: SCALAR, KDIGIT0: TEMPLATE }", "{ K2: SCALAR, A: null, K1: TEMPLATE }", "['K1=1.10', OWN, B]", "[\"KDIGIT=${A}\", 'K2=$$x']"]),
    ("environment", &["{ KDIGIT: SCALAR }", "{ K1: TEMPLATE, K2: TEMPLATE }", "{ K1: RESET null, K2: OVERRIDE SCALAR }"]),
    ("labels", &["{ l1: SCALAR, l2: TEMPLATE }", "['l1=x', 'lDIGIT=${B}']"]),
    ("sysctls", &["{ net.core.somaxconn: 102DIGIT }", "['net.ipv4.tcp_syncookies=0']"]),
    ("command", &["[run, TEMPLATE]", "'run \"a b\" $$HOME'", "[]", "null"]),
    ("entrypoint", &["[start, 'DIGIT']", "start ${A}"]),
    ("healthcheck", &["{ test: [CMD, 'check', TEMPLATE], retries: DIGIT }", "{ test: 'check DIGIT', interval: DIGITs }", "{ timeout: 1m30s, retries: '${N}' }"]),
    ("volumes", &["['./conf:/mDIGIT:ro']", "['${CONF}:/m1', 'data:/mDIGIT/']", "['./state/x:/mDIGIT', /anonymous]", "['${PWD}/conf:/mDIGIT']"]),
    ("volumes", &["[{ type: bind, source: conf, target: /mDIGIT, read_only: '${YES}' }]", "[{ type: tmpfs, target: /mDIGIT, tmpfs: { mode: 01777, size: 0x100 } }]"]),
    ("env_file", &["a.env", "[b.env, ./a.env]", "[a.env, b.env]", "[{ path: absent.env, required: false }, { path: b.env }]", ".env"]),
    ("label_file", &["[labels.txt]"]),
    ("ports", &["['808DIGIT:80']", "[80, '127.0.0.1:9000-9001:90-91/udp']", "[{ target: 80, published: '808DIGIT' }]", "['9001:91/udp', '8${N}:22']"]),
    ("expose", &["[800DIGIT, '9000']"]),
    ("cap_add", &["[NET_ADMIN]", "[SYS_NICE, NET_ADMIN]"]),
    ("dns", &["10.0.0.DIGIT", "[10.0.0.1, 10.0.1.DIGIT]"]),
    ("tmpfs", &["/tDIGIT", "[/t1, '/u:size=1m']"]),
    ("extra_hosts", &["['hDIGIT=10.0.0.1']", "{ h1: 10.0.0.DIGIT }", "['h1:10.0.0.2']"]),
    ("ulimits", &["{ nofile: { soft: 10DIGIT, hard: 0x1000 } }", "{ nofile: '${N}', nproc: 01777 }"]),
    ("logging", &["{ driver: json-file, options: { max-size: DIGITm } }", "{ driver: local }", "{ options: { max-file: DIGIT } }"]),
    ("networks", &["[front]", "[front, back]", "{ back: { aliases: [aDIGIT] } }", "{ front: null, back: { priority: DIGIT } }"]),
    ("secrets", &["[token]", "[{ source: token, target: tDIGIT, mode: 0440 }]"]),
    ("configs", &["[settings]", "[{ source: inline, target: /cDIGIT }]"]),
    ("security_opt", &["['seccomp=./profile.json']", "['label=level:sDIGIT']"]),
    ("deploy", &["{ replicas: '${N}' }", "{ resources: { limits: { cpus: 0.50, memory: 6DIGITm } } }", "{ labels: { d: SCALAR } }"]),
    ("init", &["true", "'${YES}'", "'no'"]),
    ("hostname", &["h-${A}", "hDIGIT"]),
    ("stop_grace_period", &["DIGITs", "${UNSET:-1m}"]),
    ("shm_size", &["64m", "0x10000"]),
    ("build", &[".", "{ context: ., args: { X: SCALAR } }", "{ args: ['Y=${A}'] }"]),
    ("profiles", &["[shown]", "[hidden]", "[hidden, shown]"]),
    ("depends_on", &["[first]", "{ first: { condition: service_healthy, restart: true } }", "{ extra: { condition: service_started, required: false } }"]),
    ("x-note", &["{ aDIGIT: SCALAR }", "{ t: TEMPLATE }"]),
];

#[rustfmt::skip]
const MISTAKES: &[&str] = &[
    "imgae: x", "user: 1000", "domainname: 2001-01-01", "tty: maybe", "tty: '${UNSET}'", "scale: many", "scale: -1",
    "working_dir: '${UNSET:?needed}'", "working_dir: '${EMPTY:?needed}'", "working_dir: '${A'", "working_dir: '${}'",
    "working_dir: '${A:-${UNSET:?}}'", "x-deep: { a: '${UNSET?}' }", "annotations: { 1: a }", "annotations: [[a]]",
    "group_add: [a, a]", "mem_limit: lots", "cgroup: mine", "links: [nobody]", "network_mode: 'service:nobody'",
    "volumes_from: [extra]", "container_name: one\n    scale: 2", "volumes: ['nameless:/x']", "volumes: ['a::b']",
    "volumes: ['./conf:/x:ro:z']", "volumes: [{ source: x, target: /x }]", "ports: ['80:90-91']", "ports: [http]",
    "ports: '80'", "secrets: [nothing]", "configs: [nothing]", "networks: [nowhere]", "env_file: absent.env",
    "env_file: broken.env", "env_file: demanding.env", "depends_on: [nobody]", "depends_on: [extra]", "depends_on: [wrong]",
    "depends_on: { first: {} }", "depends_on: { nobody: { condition: service_started, required: false } }",
    "healthcheck: { test: [check] }", "healthcheck: { interval: 5 }", "command: 'echo \"a'", "extra_hosts: [h]",
    "extends: nobody", "extends: wrong", "extends: { file: absent.yml, service: a }", "extends: { file: lib/base.yml }",
    "network_mode: none\n    networks: [front]", "scale: 2\n    deploy: { replicas: 3 }", "image: again",
    "tmpfs: [/x]\n    volumes: ['./conf:/x']", "cpus: 1\n    deploy: { resources: { limits: { cpus: 2 } } }",
];

const RESOURCES: &str = "\
volumes: { data: null }
networks:
  front: { labels: { a: 1.10 } }
  back: { ipam: { config: [{ subnet: 10.9.0.0/24 }] } }
secrets: { token: { file: ./token.txt } }
configs: { settings: { file: conf/id }, inline: { content: 'a=${A} $$b' } }
";
const CHANGED_RESOURCES: &[&str] = &[
    "networks: { front: { labels: ['b=2'] } }\n",
    "networks: { back: { ipam: { config: [{ subnet: 10.9.0.0/24, gateway: 10.9.0.9 }] } } }\n",
    "networks: { back: { ipam: { config: [{ subnet: 10.8.0.0/24 }] } } }\n",
    "secrets: { token: !override { environment: A } }\n",
    "name: renamed\n",
    "",
];

pub fn setup(seed: u64) -> Setup {
    let mut writer = Writer { random: Rng::with_seed(seed), files: BTreeMap::new() };
    for folder in ["project", "project/lib", "project/lib/deep", "project/part", "beside", "beside/inner"] {
        writer.named_files(folder);
    }
    writer.libraries();
    let includes = writer.includes();
    let chosen = writer.main_files(&includes);
    Setup { files: writer.files, chosen }
}

struct Writer {
    random: Rng,
    files: BTreeMap<String, String>,
}

impl Writer {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn happens(&mut self, percent: u8) -> bool {
        self.random.u8(..100) < percent
    }

    fn write(&mut self, path: &str, text: impl Into<String>) {
        self.files.insert(path.to_owned(), text.into());
    }

    /// Each says which folder it is in, so that a path to the wrong one shows.
    fn named_files(&mut self, folder: &str) {
        for (name, text) in [
            ("conf/id", folder.to_owned()),
            ("token.txt", folder.to_owned()),
            ("a.env", format!("FROM={folder}/a\nK1=${{B}}\nN\n")),
            ("b.env", format!("FROM=\"{folder}/b\"\n")),
            ("labels.txt", format!("from={folder}\n")),
            (".env", format!("OWN={folder}\nA=hidden\n")),
            ("broken.env", "A='never closed\n".into()),
            ("demanding.env", "A=${UNSET:?}\n".into()),
            ("profile.json", "{}".into()),
            ("Dockerfile", "FROM scratch\n".into()),
        ] {
            self.write(&format!("{folder}/{name}"), text);
        }
    }

    /// The lines of a service, after `start`.
    fn service(&mut self, name: &str, start: &str, has_tags: bool) -> String {
        let mut keys = BTreeMap::new();
        for _ in 0..self.random.usize(1..7) {
            let (key, values) = self.pick(KEYS);
            let mut value = self.pick(values).to_owned();
            let is_tagged = value.contains("RESET");
            if has_tags && !is_tagged && value != "null" && self.happens(20) {
                value = format!("{} {value}", self.pick(&["!override", "!reset"]));
            }
            if has_tags || !is_tagged {
                keys.insert(key, self.fill(&value));
            }
        }
        let lines: String = keys.iter().map(|(key, value)| format!("    {key}: {value}\n")).collect();
        format!("  {name}:\n    {start}\n{lines}")
    }

    fn fill(&mut self, value: &str) -> String {
        let mut value = value.replace("OVERRIDE SCALAR", "!override 1.10").replace("RESET", "!reset");
        while let Some(word) = ["SCALAR", "TEMPLATE", "DIGIT"].into_iter().find(|word| value.contains(word)) {
            let drawn = match word {
                "SCALAR" => self.pick(SCALARS).to_owned(),
                "TEMPLATE" => format!("'{}'", self.pick(TEMPLATES)),
                _ => self.random.u8(1..4).to_string(),
            };
            value = value.replacen(word, &drawn, 1);
        }
        value
    }

    fn libraries(&mut self) {
        let image = "image: example.test/base:1";
        let deepest = self.service("root", image, false);
        self.write("project/lib/deep/root.yml", format!("services:\n{deepest}"));
        let start = self.pick(&[image, "extends: { file: deep/root.yml, service: root }"]);
        let (lower, base) = (self.service("lower", start, false), self.service("base", "extends: lower", false));
        self.write("project/lib/base.yml", format!("services:\n{lower}{base}"));
        let outer = self.service("outer", image, false);
        self.write("beside/base.yml", format!("services:\n{outer}"));
    }

    /// Returns the main file's `include`.
    fn includes(&mut self) -> String {
        let start = self.pick(&["image: example.test/part:${A}", "extends: { file: ../lib/base.yml, service: base }"]);
        let part = self.service("part", start, true);
        self.write("project/part/compose.yml", format!("name: ignored\nservices:\n{part}volumes: {{ data: null }}\n"));
        let changes = self.service("part", "restart: always", true);
        self.write("project/part/changes.yml", format!("services:\n{changes}"));
        let (beside, inner) = (
            self.service("beside", "image: example.test/beside", false),
            self.service("inner", "image: example.test/in", false),
        );
        let nested = self.pick(&["", "include: [inner/compose.yml]\n"]);
        let secrets = "secrets: { own: { file: token.txt } }\n";
        self.write("beside/compose.yml", format!("{nested}services:\n{}{secrets}", beside.replace("token", "own")));
        self.write("beside/inner/compose.yml", format!("services:\n{inner}"));

        let part = self.pick(&[
            "",
            "part/compose.yml, ",
            "part/compose.yml, ./part/compose.yml, ",
            "{ path: [part/compose.yml, part/changes.yml] }, ",
            "{ path: part/compose.yml, env_file: lib/.env }, ",
            "{ path: part/compose.yml, project_directory: lib }, ",
        ]);
        let beside = self.pick(&["", "", "../beside/compose.yml"]);
        if self.happens(30) { String::new() } else { format!("include: [{part}{beside}]\n") }
    }

    fn main_files(&mut self, includes: &str) -> Vec<&'static str> {
        let mut main = format!("{}{includes}", self.pick(&["", "", "name: My.Setup-${A}\n", "version: '3.8'\n"]));
        main += "x-common: &common { image: example.test/common, stop_signal: SIGINT, environment: { K1: 0x10 } }\n";
        main += "services:\n  first: { image: example.test/first }\n  extra: { image: example.test/extra, profiles: [hidden] }\n";
        main += &self.service("base", "<<: *common", false);
        for name in ["one", "two"] {
            let start = self.pick(&[
                "image: 'example.test/${A}:${UNSET:-1.10}'",
                "<<: *common",
                "extends: base",
                "extends: { service: base }",
                "extends: { file: lib/base.yml, service: base }",
                "extends: { file: ../beside/base.yml, service: outer }",
            ]);
            main += &self.service(name, start, true);
        }
        if self.happens(20) {
            main += &format!("  wrong:\n    image: example.test/wrong\n    {}\n", self.pick(MISTAKES));
        }
        main += RESOURCES;

        let layer = |writer: &mut Self| {
            let start =
                writer.pick(&["restart: always", "restart: 'no'", "extends: { file: lib/base.yml, service: base }"]);
            let (one, two) = (writer.service("one", start, true), writer.service("two", "read_only: true", true));
            let dropped = writer.pick(&["", "", "", "  base: !reset null\n", "  first: { restart: always }\n"]);
            format!("services:\n{one}{two}{dropped}{}", writer.pick(CHANGED_RESOURCES))
        };
        let (second, third) = (layer(self), layer(self));
        let mut env = format!("{ENV}{}", self.pick(&["", "COMPOSE_PROFILES=shown\n", "COMPOSE_PROFILES=a, shown\n"]));
        env += self.pick(&["", "", "", "COMPOSE_PROJECT_NAME=from-env\n"]);
        let mut chosen = Vec::new();
        match self.random.u8(..6) {
            0 => self.write("project/docker-compose.override.yaml", &second),
            1 => env += "COMPOSE_FILE=compose.yaml:second.yml:lib/third.yml\n",
            2 => chosen = vec!["compose.yaml", "lib/third.yml", "second.yml"],
            3 => main += &format!("---\n{second}"),
            _ => {}
        }
        for (path, text) in [(".env", env), ("compose.yaml", main), ("second.yml", second), ("lib/third.yml", third)] {
            self.write(&format!("{PROJECT}/{path}"), text);
        }
        chosen
    }
}
