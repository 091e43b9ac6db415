/// Porcupine's etcd logs have lines of `INFO jepsen.util - PROCESS TYPE F VALUE`.
pub fn to_edn(log: &str) -> String {
    let event = |line: &str| {
        let words: Vec<&str> = line.split_once(" - ")?.1.split_whitespace().collect();
        Some(format!("{{:process {} :type {} :f {} :value {}}}\n", words[0], words[1], words[2], words[3..].join(" ")))
    };
    log.lines().filter_map(event).collect()
}
