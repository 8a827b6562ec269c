//! Finds what a kernel of `torch.compile` stands for, from the comments in Inductor's file.
//!
//! The launch's stack ends in that file. The comment above the launching line names the operations
//! that were fused. Only under `torch._inductor.config.comment_origin` does the kernel's own text
//! also give the source lines.

use std::sync::LazyLock;

use cuprof_format::{Frame, FrameKind};
use regex_lite::Regex;

/// The comment is this close above the launch, with the kernel's other preparations in between.
const MAX_COMMENT_DISTANCE: usize = 4;

/// Returns the frames to add inside the one at `line` of Inductor's file, from the outermost.
pub fn origin_of(lines: &[String], line: u32) -> Vec<Frame> {
    let Some((launch, above)) = lines.get(..line as usize).and_then(<[_]>::split_last) else {
        return Vec::new();
    };
    let mut frames = Vec::new();
    frames.extend(source_line(launch, above));
    frames.extend(operations(launch, above));
    frames
}

fn operations(launch: &str, above: &[String]) -> Option<Frame> {
    let is_launch = |line: &str| {
        [".run(", "extern_kernels.", "torch.ops."]
            .iter()
            .any(|sign| line.contains(sign))
    };
    let nearby = above.iter().rev().take(MAX_COMMENT_DISTANCE);
    let mut since_last_launch = nearby.take_while(|line| !is_launch(line));
    let (_, list) = since_last_launch.find_map(|line| line.split_once("Original ATen: ["))?;
    let names = list.trim_end_matches(']').replace("aten.", "");
    (is_launch(launch) && !names.is_empty()).then(|| Frame::new(FrameKind::Operation, names))
}

/// Returns the last of the user's lines that the kernel's text mentions. A fused kernel has several.
fn source_line(launch: &str, above: &[String]) -> Option<Frame> {
    static PLACE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"File "([^"]+)", line (\d+), in (\w+|<\w+>)"#).expect("it is valid")
    });
    let definition = format!("{} = async_compile.", launch.split_once(".run(")?.0);
    let start = above
        .iter()
        .position(|line| line.starts_with(&definition))?;
    let text = above[start..]
        .iter()
        .take_while(|line| !line.starts_with("'''"));
    let comments = text.filter(|line| line.starts_with('#'));
    let frames = comments
        .flat_map(|line| PLACE.captures_iter(line))
        .map(|place| {
            let mut frame = Frame::new(FrameKind::Python, &place[3]);
            (frame.file, frame.line) = (Some(place[1].into()), place[2].parse().ok());
            frame
        });
    frames.filter(|frame| !frame.is_in_library()).last()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_launch_gets_the_comment_above_it() {
        let file = r#"fused_0 = async_compile.triton('fused_0', '''
            #   File "/my/model.py", line 7, in forward\\  File "/x/site-packages/torch/a.py", line 9, in f
            ''', device_str='cuda')
            # Topologically Sorted Source Nodes: [y], Original ATen: [aten.gelu, aten.add]
            stream0 = get_raw_stream(0)
            fused_0.run(buf0, stream=stream0)
            fused_1.run(buf0, stream=stream0)"#;
        let lines: Vec<String> = file.lines().map(|line| line.trim().into()).collect();
        let found = |line| -> Vec<_> {
            let frames = origin_of(&lines, line).into_iter();
            frames
                .map(|frame| (frame.function.to_string(), frame.line))
                .collect()
        };
        assert_eq!(
            found(6),
            [("forward".into(), Some(7)), ("gelu, add".into(), None)]
        );
        assert!([0, 5, 7, 99].map(found).iter().all(Vec::is_empty));
    }
}
