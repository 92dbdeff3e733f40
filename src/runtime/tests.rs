use super::Direction;
use super::buffer::MAX_FREE_HOST_BUFFERS;
use super::clear::VECTORS_PER_ROW;
use crate::testing::{open_test_queue, read_buffer, upload_values};

#[test]
fn clearing_zeroes_its_range_and_nothing_else() {
    let queue = &mut open_test_queue();
    for (first, count) in [(0, 4), (12, 516), (4, 4 * VECTORS_PER_ROW), (8, 8 * VECTORS_PER_ROW + 20)] {
        let buffer = upload_values(queue, &vec![7u32; (first + count + 1024) as usize]);
        queue.enqueue_clear(&buffer, first, count);
        for (index, word) in (0..).zip(read_buffer::<u32>(queue, &buffer)) {
            let expected = if (first..first + count).contains(&index) { 0 } else { 7 };
            assert_eq!(word, expected, "word {index} after clearing {count} from {first}");
        }
    }
}

#[test]
fn excess_free_host_buffers_are_deallocated() {
    let queue = &mut open_test_queue();
    let held: Vec<_> = (0..100).map(|_| queue.acquire_host_buffer(4096, Direction::Download).unwrap()).collect();
    drop(held);
    queue.acquire_host_buffer(4096, Direction::Download).unwrap();
    assert_eq!(queue.pool.free_host_memory[&(4096, Direction::Download)].lock().len(), MAX_FREE_HOST_BUFFERS);
}

#[test]
fn an_initialized_buffer_is_reused_if_free_and_zeroed_if_new() {
    let queue = &mut open_test_queue();
    queue.reserve_buffers(4096, 1).unwrap();
    let (allocated_bytes, _reserved) = (queue.allocated_bytes(), queue.acquire_initialized_buffer(4096).unwrap());
    assert_eq!(queue.allocated_bytes(), allocated_bytes);
    // Leaves nonzero memory for the allocator to reuse.
    drop(upload_values(queue, &[7u32; 1024]));
    let buffer = queue.acquire_initialized_buffer(4096).unwrap();
    assert_eq!(read_buffer::<u32>(queue, &buffer), [0; 1024]);
}
