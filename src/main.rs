/// The system allocators suit Sluice badly. That of musl, which the image has, is slow with several
/// threads. That of glibc keeps a separate peak for each thread that a pass has run on.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // By default the allocator keeps freed memory for seconds. Work on a large role frees a list of
    // all accounts more often than that, which would raise the peak by a third.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    sluice_operator::cli::main()
}
