//! Compiles `muster/v1/*.proto` without protoc.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=muster");
    let mut files: Vec<PathBuf> = fs::read_dir("muster/v1")?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<_>>()?;
    files.retain(|path| path.extension().is_some_and(|extension| extension == "proto"));
    files.sort();

    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).include_imports(true).open_files(files)?;
    let descriptors = compiler.encode_file_descriptor_set();
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), &descriptors)?;

    // Each field of `Inventory` is a kind of section.
    let mut messages = compiler.file_descriptor_set().file.into_iter().flat_map(|f| f.message_type);
    let inventory = messages.find(|message| message.name() == "Inventory").ok_or("no Inventory")?;
    let kinds: Vec<_> = inventory.field.iter().map(|field| field.name()).collect();
    fs::write(out.join("sections.rs"), format!("sections!({});", kinds.join(", ")))?;

    tonic_prost_build::configure()
        .build_client(env::var_os("CARGO_FEATURE_CLIENT").is_some())
        .build_server(env::var_os("CARGO_FEATURE_SERVER").is_some())
        .codec_path("crate::codec::SmallBufferCodec")
        .btree_map(".")
        .compile_well_known_types(true)
        .extern_path(".google.protobuf", "::pbjson_types")
        .extern_path(".google.protobuf.Timestamp", "crate::Timestamp")
        .extern_path(".google.protobuf.FieldMask", "crate::FieldMask")
        .compile_fds(compiler.file_descriptor_set())?;

    pbjson_build::Builder::new()
        .register_descriptors(&descriptors)?
        .btree_map(["."])
        .emit_fields()
        .build(&[".muster"])?;
    Ok(())
}
