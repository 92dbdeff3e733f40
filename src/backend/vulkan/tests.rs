use std::sync::Arc;

use ash::vk::{QueueFamilyProperties, QueueFlags as Flags};
use gpu_allocator::MemoryLocation;

use super::VulkanBackend;
use super::adapter::Adapter;
use super::barriers::{BarrierSchedule, LaunchGroup};
use super::device::{Device, assign_queues};
use super::memory::Memory;
use crate::Format;
use crate::runtime::launch::{Arguments, Binding, Kernel, ProfileStage};
use crate::runtime::{Buffer, DeviceInfo, KernelKey, KernelLaunch, Section};
use crate::testing::{denoise_frames, generate_noise, get_mse, iter_points};

#[test]
fn roles_get_dedicated_queues_where_there_are_enough() {
    let assign = |families: &[(Flags, u32)]| {
        let make_family =
            |&(queue_flags, queue_count): &_| QueueFamilyProperties { queue_flags, queue_count, ..Default::default() };
        assign_queues(&families.iter().map(make_family).collect::<Vec<_>>())
    };
    let (copy, compute) = (Flags::TRANSFER, Flags::COMPUTE | Flags::TRANSFER);
    let universal = compute | Flags::GRAPHICS;
    let video = (Flags::VIDEO_DECODE_KHR | Flags::TRANSFER, 5);

    let copy_engines = [(universal, 16), (copy, 2), (compute, 8), video];
    assert_eq!(assign(&copy_engines).unwrap(), [(2, 0), (1, 0), (1, 1), (2, 1)]);
    assert_eq!(assign(&[(universal, 1), (compute, 4)]).unwrap(), [(1, 0), (1, 1), (1, 2), (1, 3)]);
    assert_eq!(assign(&[(universal, 1), (copy, 1)]).unwrap(), [(0, 0), (1, 0), (0, 0), (0, 0)]);
    assert_eq!(assign(&[(universal, 1)]).unwrap(), [(0, 0); 4]);
    assert_eq!(assign(&[(Flags::GRAPHICS, 1), (copy, 1)]), None);
}

#[test]
fn the_allocator_is_freed_with_its_last_allocation() {
    let adapter = &Adapter::enumerate()[0];
    let device = Device::open(adapter, adapter.query_info().unwrap()).unwrap();
    let memory = Memory::new(&device, 256, MemoryLocation::GpuOnly).unwrap();
    let allocator = Arc::downgrade(&device.get_or_create_allocator().unwrap());
    assert_eq!(allocator.strong_count(), 1);
    drop(memory);
    assert_eq!(allocator.strong_count(), 0);
}

fn make_buffer() -> Buffer {
    Buffer { memory: Arc::new(()), offset: 0, bytes: 512 }
}

fn make_launch(name: &'static str, input: &Buffer, output: &Buffer) -> KernelLaunch {
    let bindings =
        [(input, false), (output, true)].map(|(buffer, is_written)| Binding { buffer: buffer.clone(), is_written });
    let kernel = Kernel { key: KernelKey::new(name, ()), expand: Arc::new(|_| {}) };
    KernelLaunch::new(kernel, ProfileStage::Test, [1; 3], Arguments { bindings: bindings.into(), scalars: Vec::new() })
}

/// Each group's kernel names, with a space between groups.
fn format_groups(groups: &[LaunchGroup]) -> String {
    let format_group = |group: &LaunchGroup| group.iter().map(|launch| launch.kernel.key.name).collect::<String>();
    groups.iter().map(format_group).collect::<Vec<_>>().join(" ")
}

#[test]
fn barriers_separate_only_launches_with_a_hazard() {
    let [a, b, c] = [(); 3].map(|()| make_buffer());
    let (front, back) = (b.slice_bytes(0, 256), b.slice_bytes(256, 256));
    for (first, second, expected) in [
        ((&a, &b), (&a, &c), "xy"),
        ((&a, &front), (&a, &back), "xy"),
        ((&a, &b), (&b, &c), "x y"),
        ((&a, &b), (&c, &a), "x y"),
        ((&a, &b), (&c, &back), "x y"),
    ] {
        let sections =
            [Section::Serial(vec![make_launch("x", first.0, first.1), make_launch("y", second.0, second.1)])];
        assert_eq!(format_groups(&BarrierSchedule::from_sections(&sections).main_groups), expected);
    }
}

#[test]
fn concurrent_sequences_share_groups_and_async_launches_have_their_own() {
    let [source, left, right, other] = [(); 4].map(|()| make_buffer());
    let sections = [
        Section::Serial(vec![make_launch("a", &other, &source)]),
        Section::Concurrent([
            vec![make_launch("b", &source, &left), make_launch("c", &source, &left)],
            vec![make_launch("x", &source, &right)],
        ]),
        Section::Serial(vec![make_launch("d", &left, &right)]),
        Section::Async(vec![make_launch("y", &source, &other)]),
    ];
    let schedule = BarrierSchedule::from_sections(&sections);
    assert_eq!([&schedule.main_groups, &schedule.async_groups].map(|groups| format_groups(groups)), ["a bx c d", "y"]);
    assert!(schedule.async_follows_main && !BarrierSchedule::from_sections(&sections[3..]).async_follows_main);
}

/// A panning, noisy clip after the default filter, and before it.
fn denoise_clip(uses_texel_buffers: bool) -> [Vec<u8>; 2] {
    let open_backend = move || {
        let adapter = &Adapter::enumerate()[0];
        let info = DeviceInfo { is_software: uses_texel_buffers, ..adapter.query_info()? };
        VulkanBackend::new(Device::open(adapter, info)?)
    };
    let noisy = [0, 1, 2, 3, 3, 4, 5, 6, 7].map(|time: u32| {
        let rng = &mut fastrand::Rng::with_seed(time.into());
        let get_level = |x: u32, y: u32| 128.0 + 40.0 * (0.2 * (x + time) as f32).sin() * (0.3 * y as f32).cos();
        let mut sample = |(x, y)| (get_level(x, y) + generate_noise(rng, 6.0)) as u8;
        [(70, 46), (35, 23), (35, 23)]
            .map(|(width, height)| (iter_points(width, height).map(&mut sample).collect(), width as usize))
    });
    let (_, denoised) = denoise_frames(open_backend, &Format::yuv420(70, 46), &noisy, false);
    let rows = denoised.iter().flat_map(|frame| (0..3).flat_map(|plane| frame.rows(plane)));
    [rows.flatten().copied().collect(), noisy.into_iter().flatten().flat_map(|(samples, _)| samples).collect()]
}

/// Without a GPU, no other test runs the storage-buffer code that GPUs are given.
#[test]
fn texel_buffers_and_storage_buffers_give_the_same_picture() {
    let [expected, noisy] = denoise_clip(true);
    assert!(get_mse(&expected, &noisy) > 20.0);
    let mse = get_mse(&denoise_clip(false)[0], &expected);
    assert!(mse < 0.01, "{mse}");
}
