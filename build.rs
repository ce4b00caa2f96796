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

    // The server that `src/service` implements. Its methods take and give encoded messages.
    if cfg!(feature = "service") {
        fs::create_dir_all(out.join("service"))?;
        let mut generator = tonic_prost_build::configure()
            .out_dir(out.join("service"))
            .build_client(false)
            .codec_path("crate::service::codec::BytesCodec");
        for method in &schema.file[0].service[0].method {
            generator = generator
                .extern_path(method.input_type(), "::bytes::Bytes")
                .extern_path(method.output_type(), "::bytes::Bytes");
        }
        generator.compile_fds(schema.clone())?;
    }

    // The module `proto`. Its ordinary server is for the tests' mocks and the benchmarks' baselines.
    tonic_prost_build::configure()
        .build_client(cfg!(feature = "client"))
        .build_server(cfg!(feature = "cli"))
        .server_mod_attribute(".", "#[doc(hidden)]")
        // The command prints a route as JSON.
        .type_attribute(
            ".dungeon.v1.Route",
            r#"#[cfg_attr(feature = "cli", derive(serde::Serialize))]"#,
        )
        .bytes(".dungeon.v1.PackedGrid.cells")
        .btree_map(".")
        .compile_fds(schema)?;
    Ok(())
}
