! Two ranks use the library from Fortran, with no C between: messages, a callback, an allreduce
! and an error. Whatever is in use between submit and completion is an asynchronous target, and is
! passed by its address so that the compiler makes no temporary copy.
module leat
    use, intrinsic :: iso_c_binding
    implicit none

    type, bind(C) :: leat_future
        integer(c_int32_t) :: status, peer
        integer(c_int64_t) :: tag
        integer(c_size_t) :: length
        integer(c_int64_t) :: opaque(29)
    end type

    integer(c_int), parameter :: LEAT_ANY_PEER = -1, LEAT_DOUBLE = 4, LEAT_SUM = 0
    integer(c_int64_t), parameter :: LEAT_EXACT = -1

    interface
        integer(c_int) function leat_init(world, config) bind(C)
            import
            type(c_ptr), intent(out) :: world
            type(c_ptr), value :: config
        end function
        integer(c_int) function leat_finalize(world) bind(C)
            import
            type(c_ptr), value :: world
        end function
        integer(c_int) function leat_rank(world) bind(C)
            import
            type(c_ptr), value :: world
        end function
        type(c_ptr) function leat_get_loop(world, index) bind(C)
            import
            type(c_ptr), value :: world
            integer(c_int), value :: index
        end function
        type(c_ptr) function leat_last_error() bind(C)
            import
        end function
        type(c_ptr) function leat_prep_send(f, peer, tag, data, length) bind(C)
            import
            type(c_ptr), value :: f, data
            integer(c_int), value :: peer
            integer(c_int64_t), value :: tag
            integer(c_size_t), value :: length
        end function
        type(c_ptr) function leat_prep_recv(f, peer, tag, mask, data, capacity) bind(C)
            import
            type(c_ptr), value :: f, data
            integer(c_int), value :: peer
            integer(c_int64_t), value :: tag, mask
            integer(c_size_t), value :: capacity
        end function
        type(c_ptr) function leat_prep_allreduce(f, in, out, count, type, reduction) bind(C)
            import
            type(c_ptr), value :: f, in, out
            integer(c_size_t), value :: count
            integer(c_int), value :: type, reduction
        end function
        type(c_ptr) function leat_then(f, callback, arg) bind(C)
            import
            type(c_ptr), value :: f, arg
            type(c_funptr), value :: callback
        end function
        type(c_ptr) function leat_submit(loop, f) bind(C)
            import
            type(c_ptr), value :: loop, f
        end function
        integer(c_int) function leat_await(f) bind(C)
            import
            type(c_ptr), value :: f
        end function
        integer(c_int) function leat_run(loop) bind(C)
            import
            type(c_ptr), value :: loop
        end function
        subroutine leat_stop(loop) bind(C)
            import
            type(c_ptr), value :: loop
        end subroutine
    end interface

contains

    function last_error() result(text)
        character(:), allocatable :: text
        character(kind=c_char), pointer :: letters(:)
        integer :: length

        call c_f_pointer(leat_last_error(), letters, [huge(length)])
        length = 0
        do while (letters(length + 1) /= c_null_char)
            length = length + 1
        end do
        text = transfer(letters(:length), repeat(' ', length))
    end function

    subroutine expect(holds, what)
        logical, intent(in) :: holds
        character(*), intent(in) :: what

        if (.not. holds) error stop what//' failed; the last error is: '//last_error()
    end subroutine

    subroutine stop_loop(f, loop) bind(C)
        type(leat_future), intent(in) :: f
        type(c_ptr), value :: loop

        call expect(f%status == 0, 'the receive')
        call leat_stop(loop)
    end subroutine
end module

program exchange
    use leat
    implicit none

    integer, parameter :: cells = 100000
    integer(c_int64_t), parameter :: tag = 2_c_int64_t**40 + 7
    real(c_double), target, asynchronous :: mine(cells), theirs(cells)
    type(leat_future), target, asynchronous :: send, recv, other_work
    type(c_ptr) :: world, loop, f, sending
    integer(c_int) :: rank, other
    integer :: i

    call expect(c_sizeof(send) == 256, 'the size of a future')
    call expect(leat_init(world, c_null_ptr) == 0, 'init')
    loop = leat_get_loop(world, 0)
    rank = leat_rank(world)
    other = 1 - rank
    do i = 1, cells
        mine(i) = i + rank
    end do

    f = leat_prep_recv(c_loc(recv), LEAT_ANY_PEER, tag, LEAT_EXACT, c_loc(theirs), c_sizeof(theirs))
    f = leat_submit(loop, leat_then(f, c_funloc(stop_loop), loop))
    sending = leat_submit(loop, leat_prep_send(c_loc(send), other, tag, c_loc(mine), c_sizeof(mine)))
    call expect(leat_run(loop) == 0, 'run')
    call expect(leat_await(sending) == 0, 'the send')
    call expect(recv%peer == other .and. recv%tag == tag .and. recv%length == c_sizeof(theirs), &
                'the envelope')
    call expect(all(nint(theirs - mine) == other - rank), 'the message')

    f = leat_prep_allreduce(c_loc(other_work), c_loc(mine), c_loc(mine), size(mine, kind=c_size_t), &
                            LEAT_DOUBLE, LEAT_SUM)
    call expect(leat_await(leat_submit(loop, f)) == 0, 'the allreduce')
    call expect(nint(mine(1)) == 3 .and. nint(mine(cells)) == 2*cells + 1, 'the sum')

    f = leat_prep_send(c_loc(other_work), 9, tag, c_null_ptr, 0_c_size_t)
    call expect(leat_await(leat_submit(loop, f)) < 0, 'refusing a bad peer')
    call expect(index(last_error(), 'rank 9') > 0, 'naming the bad peer')

    call expect(leat_finalize(world) == 0, 'finalize')
    print '(a)', 'passed'
end program
