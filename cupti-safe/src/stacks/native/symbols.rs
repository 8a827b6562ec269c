//! Looks up the function, file and line of an address, with `addr2line`.

use std::collections::HashMap;
use std::ffi::CString;
use std::sync::{Arc, LazyLock, Mutex};

use addr2line::Loader;

use super::ModuleFile;
use crate::stacks::frame::{Frame, Language, shortened};
use crate::{Name, ffi};

#[derive(Default)]
struct Symbols {
    /// Each module's symbols and debug information, or `None` if its file cannot be read.
    files: HashMap<Arc<ModuleFile>, Option<Loader>>,
    frames: HashMap<(Arc<ModuleFile>, u64), Vec<Frame>>,
}

static SYMBOLS: LazyLock<Mutex<Symbols>> = LazyLock::new(Mutex::default);

/// Returns the frames at an address in the module's file. All but the last were inlined.
pub fn frames_at(module: &Arc<ModuleFile>, address: u64) -> Vec<Frame> {
    let Symbols { files, frames } = &mut *ffi::lock(&SYMBOLS);
    let frames = frames.entry((module.clone(), address)).or_insert_with(|| {
        // A loader maps its file. Reading one that has since been cut short would end the process.
        if !module.is_unchanged() {
            files.insert(module.clone(), None);
        }
        let file = files.entry(module.clone());
        let file = file.or_insert_with(|| Loader::new(&*module.path).ok());
        look_up(file.as_ref(), &module.path, address)
    });
    frames.clone()
}

fn look_up(file: Option<&Loader>, module: &Arc<str>, address: u64) -> Vec<Frame> {
    let symbol = file.and_then(|file| file.find_symbol(address));
    let unplaced = Frame {
        language: Language::Native,
        function: symbol.map_or_else(|| format!("{address:#x}").into(), demangled),
        file: None,
        line: None,
        module: Some(module.clone()),
    };
    let mut frames = Vec::new();
    if let Some(Ok(mut found)) = file.map(|file| file.find_frames(address)) {
        while let Ok(Some(found)) = found.next() {
            let mut frame = unplaced.clone();
            if let Some(Ok(name)) = found.function.as_ref().map(|name| name.raw_name()) {
                frame.function = demangled(&name);
            }
            if let Some(location) = found.location {
                (frame.file, frame.line) = (location.file.map(shortened), location.line);
            }
            frames.push(frame);
        }
    }
    if frames.is_empty() {
        frames.push(unplaced);
    }
    frames
}

/// Returns a Rust or a C++ function's name, without its hash or its parameters.
fn demangled(symbol: &str) -> Arc<str> {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return shortened(&format!("{rust:#}"));
    }
    let symbol = CString::new(symbol).unwrap_or_default();
    shortened(&Name::from(symbol.as_c_str()).short())
}
