sources += files('meeting.c', 'member.c', 'pace.c', 'rules.c', 'share.c')
