# shellcheck shell=bash
# The configure flags of each flavour, one per line. Source it; do not run it.

# The components that tests and benchmarks use; no shared library except libc and zlib.
print_lean_flags() {
    local filters=(
        avdenoise nlmeans psnr noise testsrc2 color nullsrc nullsink movie
        scale format crop pad vflip hstack vstack blend split concat loop trim select fps
        setpts settb setparams setfield sendcmd metadata showinfo hwupload hwdownload
        extractplanes colorkey colorize hflip lutyuv
    )
    local IFS=,
    printf '%s\n' --disable-everything --disable-autodetect --disable-network \
        --disable-swresample --enable-zlib \
        --enable-protocol=file,pipe,fd --enable-indev=lavfi \
        --enable-decoder=exr,ffv1,h264,png,rawvideo,wrapped_avframe \
        --enable-encoder=exr,ffv1,png,rawvideo,wrapped_avframe \
        --enable-parser=h264,png \
        --enable-demuxer=h264,image2,image2pipe,image_png_pipe,matroska,mov,nut,rawvideo,yuv4mpegpipe \
        --enable-muxer=framecrc,framemd5,image2,image2pipe,matroska,mp4,null,nut,rawvideo,yuv4mpegpipe \
        "--enable-filter=${filters[*]}"
    if pkg-config --exists 'ffnvcodec >= 12.1.14.0'; then
        printf '%s\n' --enable-ffnvcodec --enable-cuda --enable-nvdec \
            --enable-hwaccel=h264_nvdec --enable-filter=hwupload_cuda
    fi
}

# FFmpeg's built-in and autodetected components, plus x264, libaom and dav1d if installed.
print_full_flags() {
    if pkg-config --exists x264; then printf '%s\n' --enable-gpl --enable-libx264; fi
    if pkg-config --exists 'aom >= 2.0.0'; then echo --enable-libaom; fi
    if pkg-config --exists 'dav1d >= 1.0.0'; then echo --enable-libdav1d; fi
}
