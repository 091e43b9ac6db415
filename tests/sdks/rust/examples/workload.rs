//! Asserts that its argument is `true`, and prints a random number.

fn main() {
    antithesis_sdk::antithesis_init();
    let is_fine = std::env::args().nth(1).as_deref() == Some("true");
    let details = serde_json::json!({"padding": "x".repeat(100_000)});
    antithesis_sdk::assert_always!(is_fine, "Rust is fine", &details);
    println!("random {}", antithesis_sdk::random::get_random());
}
