//! Compiles the schema with protox, so that no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto/dungeon");
    #[cfg(any(feature = "client", feature = "service"))]
    compile_schema()?;
    Ok(())
}

#[cfg(any(feature = "client", feature = "service"))]
fn compile_schema() -> Result<(), Box<dyn std::error::Error>> {
    use prost::Message;
    use std::{env, fs, path::PathBuf};

    let out = PathBuf::from(env::var("OUT_DIR")?);
    let schema = protox::compile(["dungeon/v1/dungeon.proto"], ["proto"])?;
    fs::write(out.join("descriptor.bin"), schema.encode_to_vec())?;

    // The service needs only the messages. The server's stub is for mocks and baselines.
    let generator = tonic_prost_build::configure()
        .build_client(cfg!(feature = "client"))
        .build_server(cfg!(feature = "cli"))
        // The command prints a route as JSON.
        .type_attribute(
            ".dungeon.v1.Route",
            r#"#[cfg_attr(feature = "cli", derive(serde::Serialize))]"#,
        )
        .server_mod_attribute(".", "#[doc(hidden)]");
    Ok(generator
        .bytes(".dungeon.v1.PackedGrid.cells")
        .btree_map(".")
        .compile_fds(schema)?)
}
