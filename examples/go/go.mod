module banditd

go 1.19
