//! Replacing a file without showing its contents to anyone new.

use std::fs::{Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use tempfile::{Builder, NamedTempFile};

const GROUP_BITS: u32 = 0o070;

/// Creates a temporary file in `folder` that has the mode, group and owner of `model`, as far as
/// this user may give them. Without a model, the file has the mode of any new file.
pub fn temporary_file_like(
    model: Option<&Metadata>,
    builder: &mut Builder,
    folder: &Path,
) -> io::Result<NamedTempFile> {
    let Some(model) = model else {
        let usual = Permissions::from_mode(0o666);
        return builder.permissions(usual).tempfile_in(folder);
    };
    // The file starts out private, since whoever opens it early can read it later.
    let private = Permissions::from_mode(0o600);
    let file = builder.permissions(private).tempfile_in(folder)?;
    let mut mode = model.mode() & 0o777;
    let has_group = file.as_file().metadata()?.gid() == model.gid();
    if !has_group && fchown(&file, None, Some(model.gid())).is_err() {
        mode &= !GROUP_BITS;
    }
    // Some file systems have no modes, and only root can give a file away.
    let _ = file.as_file().set_permissions(Permissions::from_mode(mode));
    let _ = fchown(&file, Some(model.uid()), None);
    Ok(file)
}
