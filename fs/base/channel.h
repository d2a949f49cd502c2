/* Passing a descriptor over a Unix socket. */
#pragma once

/* Returns 0 or -errno. */
int channel_send_fd(int channel, int fd);

/* Returns the descriptor, -EPIPE if the other end closed without sending one, or -errno. */
int channel_receive_fd(int channel);
