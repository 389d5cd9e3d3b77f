fn main() {
    // sqlx embeds the migrations, but does not notice a new file.
    println!("cargo::rerun-if-changed=../../migrations");
}
